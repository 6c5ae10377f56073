#!/usr/bin/env bash
# Builds what the images take: the runtime in /opt/deploy-compile, and the wheels in /opt/wheels.
set -euo pipefail
cd "$(dirname "$0")/.."

./dev wheels 3.13 # Debian 13's Python
mv dist /opt/wheels
for component in runtime development; do
  ./dev shell cmake --install build --component $component --prefix /opt/deploy-compile --strip
done

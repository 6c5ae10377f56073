#!/usr/bin/env bash
# usage: install-full.sh FOLDER
# Installs the full wheel and the provider's from FOLDER into /opt/venv, with ONNX's packages and XRT's tools.
set -euo pipefail
install-packages.sh python3-venv \
  libxrt-utils/trixie-backports libxrt-utils-npu/trixie-backports
python3 -m venv /opt/venv
/opt/venv/bin/pip install --quiet --no-cache-dir onnx onnxruntime \
  "$1"/deploy_compile-*.whl "$1"/onnxruntime_ep_deploy-*.whl

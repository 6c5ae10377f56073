#!/usr/bin/env bash
# usage: install-full.sh FOLDER
# Installs the full wheel from FOLDER into /opt/venv, with ONNX's packages and XRT's tools.
set -euo pipefail
install-packages.sh python3-venv \
  libxrt-utils/trixie-backports libxrt-utils-npu/trixie-backports
python3 -m venv /opt/venv
/opt/venv/bin/pip install --quiet --no-cache-dir "$1"/deploy_compile-*.whl onnx onnxruntime

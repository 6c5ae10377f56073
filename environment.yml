# The build and test environment. `./dev` installs it into .conda/.
name: deploy-compile
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  # Compiler libraries. The onnx package that matches libonnx exists for Python 3.11 only.
  - mlir=21.1.8
  - llvmdev=21.1.8
  - llvm-tools=21.1.8
  - libonnx=1.22.0
  - onnx=1.22.0
  - libprotobuf=7.35.1
  - protobuf=7.35.1
  # Runtime libraries.
  - onnxruntime-cpp=1.24.2=*_cpu
  - onnxruntime=1.24.2=*_cpu
  - nlohmann_json
  - cli11
  - libzip
  - openssl
  - zlib
  # Toolchain.
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - gxx=15
  - sysroot_linux-64=2.34
  - clangxx=21.1.8
  - clang-tools=21.1.8
  - lld
  - patchelf
  # Python package, tests, examples and linters.
  - numpy=2.4
  - ml_dtypes=0.5.4
  - pybind11=3.1.0
  - scikit-build-core=1.1.1
  - gtest=1.17.0
  - gmock=1.17.0
  - lit=22.1.1
  - pytest
  - pytest-xdist
  - nbclient
  - ipykernel
  - ruff
  - mypy
  - huggingface_hub
  - tokenizers
  - jinja2
  - pillow

# clang-tidy, in an environment of its own. Version 22 passes over system headers, which makes it
# five times as fast on a file that includes MLIR. clang makes its precompiled header.
name: deploy-compile-tidy
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22.1.0
  - clang-22=22.1.0

#!/usr/bin/env bash
# Builds with ASan and UBSan, and runs the tests there. Use it as ./dev sanitize.
# usage: sanitize.sh [--no-compiler] [CTEST FLAG...]
#        sanitize.sh shell COMMAND...     runs a command with the sanitized programs at hand
set -euo pipefail
build=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/build-sanitize

export PATH=$build/bin:$PATH PYTHONPATH=$build/python DEPLOY_DEVICE=emulator
# MLIR and Protobuf are not instrumented: their inline code would poison memory that the libraries
# then use without saying so. 23 is none of the commands' own exit statuses.
export ASAN_OPTIONS=allow_user_poisoning=0:detect_container_overflow=0:exitcode=23
export LSAN_OPTIONS=suppressions=$build/../scripts/leaks.supp:print_suppressions=0
export UBSAN_OPTIONS=print_stacktrace=1:exitcode=23
# ASan holds freed memory back, so the process's size says nothing here. It finds leaks itself.
export GTEST_FILTER='-*.MemoryStaysFlat*'

compiler=ON
case ${1:-} in
  shell) exec "${@:2}" ;;
  --no-compiler) compiler=OFF; shift ;;
esac
cmake --log-level=WARNING -DDEPLOY_BUILD_COMPILER=$compiler "$build"
ninja -C "$build" -j "$(nproc)"
ctest --test-dir "$build" --output-on-failure --parallel "$(nproc)" --label-exclude xrt \
  --exclude-regex '^(install|remote)$' "$@"

#!/usr/bin/env bash
# usage: wheels.sh PYTHON      (./dev wheels runs this)
# Builds the three wheels into dist/, for that interpreter.
set -euo pipefail
interpreter=$1
cd "$(dirname "$0")/.."
abi=$("$interpreter" -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
# The sysroot's glibc is 2.34, but only systems with 2.35 are sure to have the libgcc of GCC 12.
platform=manylinux_2_35_x86_64

# build_wheel NAME SOURCE TAGS [FOLDER]. The folder lies beside build/, so that ccache sees the same
# paths.
build_wheel() {
  echo "Building the $1 wheel" >&2
  python -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir dist \
    -Cbuild-dir="$PWD/build-wheel-${4:-$1}-$abi" -Cwheel.tags="$3-$platform" \
    -Ccmake.python-hints=false -Ccmake.define.Python_EXECUTABLE="$interpreter" "$2"
}

# A precompiled header names the folder that it was made in, so build/ must get none from these.
export CCACHE_READONLY=1
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
rm -f dist/*-{"$abi-$abi",py3-none}-$platform.whl
build_wheel full . "$abi-$abi"
build_wheel runtime packages/runtime/ "$abi-$abi"
build_wheel provider packages/provider/ py3-none full
ls dist/*-{"$abi-$abi",py3-none}-$platform.whl

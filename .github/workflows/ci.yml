# All that needs no NPU. The jobs run in Debian, whose apt gives ./dev its XRT.
name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    runs-on: ubuntu-24.04
    container: buildpack-deps:trixie-scm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - run: ./dev xrt
      - run: ./dev lint

  tests:
    runs-on: ubuntu-24.04
    container: buildpack-deps:trixie-scm
    timeout-minutes: 90
    env:
      XDNA_BINARIES: /tmp/xdna-binaries
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - name: Download the public binaries
        run: scripts/fetch-public-binaries.sh "$XDNA_BINARIES"
      # Without XRT, ./dev test would skip the stand-in's tests. This fails instead.
      - run: ./dev xrt
      - name: Test on the emulator
        run: ./dev test -LE xrt
      - name: Test through XRT on the stand-in NPU
        run: ./dev test -L xrt

  wheels:
    runs-on: ubuntu-24.04
    container: buildpack-deps:trixie-scm
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - run: ./dev packages # with Debian's Python, 3.13
      - run: ./dev wheels 3.11
      - run: ./dev wheels 3.12
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: dist/*.whl
          if-no-files-found: error

  images:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: docker build -f container/Dockerfile --target full -t deploy-compile .
      - run: docker build -f container/Dockerfile --target runtime -t deploy-compile-runtime .
      - name: The full image checks a model on the emulator, and says so
        shell: bash
        run: |
          docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/work" deploy-compile \
            deploy-compile container/smoke-test.onnxtxt -o model.npu --check 2>&1 | tee full.log
          grep -q 'uses the emulator' full.log
      - name: The runtime image names the missing flag
        shell: bash
        run: |
          status=0
          docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/work" deploy-compile-runtime \
            deploy-run model.npu 2>&1 | tee runtime.log || status=$?
          [ "$status" = 3 ]
          grep -qe '--device /dev/accel/accel0' runtime.log
      - name: The runtime and XRT load in other distributions
        shell: bash
        run: |
          for base in debian:12-slim ubuntu:24.04; do
            docker build -f container/application.Dockerfile --build-arg BASE=$base -t application container
            docker run --rm application >doctor.log || cat doctor.log
            grep '^ok *XRT' doctor.log
          done

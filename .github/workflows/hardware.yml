# The suites on a real NPU. docs/deploying.md has the runner's set-up.
name: Hardware
# There is no pull_request here, so a fork's code never starts this. A branch of this repository
# is tested by its push.
on:
  push:
    branches: ['**']
  workflow_dispatch:
permissions:
  contents: read
concurrency:
  group: hardware-${{ github.ref }}
  cancel-in-progress: true

jobs:
  npu:
    if: vars.XDNA2_RUNNER == 'true'
    runs-on: [self-hosted, xdna2-npu]
    timeout-minutes: 120
    env:
      CONTAINER: deploy-compile-${{ github.run_id }}-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build -f container/Dockerfile --target tests -t "$CONTAINER" .
      - name: Check the machine
        run: |
          docker run --rm --device /dev/accel/accel0 --ulimit memlock=-1 \
            --group-add "$(stat -c %g /dev/accel/accel0)" \
            "$CONTAINER" shell with-xrt deploy-run --doctor
      # A hang may wedge the firmware, so nothing runs after a self-test that fails.
      - name: Run the self-test
        run: |
          docker run --init --name "$CONTAINER-self-test" --device /dev/accel/accel0 \
            --ulimit memlock=-1 --group-add "$(stat -c %g /dev/accel/accel0)" \
            "$CONTAINER" shell with-xrt deploy-run --self-test --device npu --json /tmp/self-test.json
      # One test at a time, since an NPU has 16 contexts. The label xrt marks the stand-in's tests.
      - name: Run the suites
        run: |
          docker run --init --name "$CONTAINER" --device /dev/accel/accel0 --ulimit memlock=-1 \
            --group-add "$(stat -c %g /dev/accel/accel0)" --env DEPLOY_DEVICE=npu \
            "$CONTAINER" test -LE xrt --parallel 1 --output-junit /tmp/results.xml
      # A cancelled job would leave the container running, with the NPU open.
      - name: Take the results and clean up
        if: always()
        run: |
          docker cp "$CONTAINER:/tmp/results.xml" results.xml || true
          docker cp "$CONTAINER-self-test:/tmp/self-test.json" self-test.json || true
          docker rm --force "$CONTAINER" "$CONTAINER-self-test"
          docker image rm --force --no-prune "$CONTAINER"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: hardware-results
          path: |
            results.xml
            self-test.json

name: Self-test report
description: You ran deploy-run --self-test on an NPU. A pass helps as much as a failure.
title: 'Self-test: '
labels: [self-test]
body:
  - type: markdown
    attributes:
      value: >
        Run `deploy-run --self-test --device npu`, which takes about a minute and writes `self-test.json`.
        That file holds the probes' results and the versions of the chip, the driver, the firmware and XRT.
        It holds no name, path or serial number.
  - type: textarea
    id: report
    attributes:
      label: self-test.json
      description: Drag the file here.
    validations:
      required: true
  - type: input
    id: verdict
    attributes:
      label: Verdict
      description: The line that starts with PASSED or FAILED, if the test came to its end.
  - type: textarea
    id: circumstances
    attributes:
      label: Anything else
      description: >
        Mains or battery, other programs that used the NPU, and after a hang the output of
        `sudo dmesg | grep amdxdna`.

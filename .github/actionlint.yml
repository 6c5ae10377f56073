self-hosted-runner:
  labels: [xdna2-npu]

# The `docker run` lines of docs/deploying.md. The current folder is the container's /work:
#   export RENDER_GID=$(stat -c %g /dev/accel/accel0) USER_ID=$(id -u):$(id -g)
#   docker compose -f container/compose.yaml run --rm full deploy-compile model.onnx --check
name: deploy-compile

x-workspace: &workspace
  user: ${USER_ID:-1000:1000}
  volumes:
    - ${PWD}:/work

x-full: &full
  image: deploy-compile
  build: {context: .., dockerfile: container/Dockerfile, target: full}

x-runtime: &runtime
  image: deploy-compile-runtime
  build: {context: .., dockerfile: container/Dockerfile, target: runtime}

x-npu: &npu
  devices:
    - /dev/accel/accel0
  ulimits:
    memlock: -1
  group_add:
    - ${RENDER_GID:-render}

services:
  emulator:
    <<: [*full, *workspace]
  full:
    <<: [*full, *workspace, *npu]
  runtime:
    <<: [*runtime, *workspace, *npu]
  runtime-with-host-xrt:
    <<: [*runtime, *workspace, *npu]
    environment:
      XILINX_XRT: /opt/xilinx/xrt
    volumes:
      - ${PWD}:/work
      - /opt/xilinx:/opt/xilinx:ro

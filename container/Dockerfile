# Build from the top of the checkout (docs/deploying.md):
#   docker build -f container/Dockerfile --target full -t deploy-compile .
#   docker build -f container/Dockerfile --target runtime -t deploy-compile-runtime .
#   docker build -f container/Dockerfile --target tests -t deploy-compile-tests .

FROM mambaorg/micromamba:2.3.3 AS micromamba

# Debian 13 with XRT.
FROM debian:13-slim AS base
COPY scripts/debian-mirror.sh container/install-packages.sh /usr/local/sbin/
RUN install-packages.sh libxrt2/trixie-backports libxrt-npu2/trixie-backports

FROM base AS build
ARG SOURCE=/src
WORKDIR $SOURCE
COPY --from=micromamba /bin/micromamba /usr/local/bin/
# The toolchain has a layer of its own, which a change to the sources leaves alone.
COPY dev environment.yml ./
COPY scripts/debian-mirror.sh scripts/fetch-xrt.sh scripts/
RUN install-packages.sh ca-certificates && ./dev xrt
# ccache keeps its results apart by locale.
ARG LANG=C.UTF-8
ENV LANG=$LANG
COPY . .
RUN container/build.sh

# The checkout, built, for a machine with an NPU to run the suites.
FROM build AS tests
RUN ./dev build
ENTRYPOINT ["./dev"]
CMD ["test"]

# Runs bundles, and only on an NPU.
FROM base AS runtime
COPY --from=build /opt/deploy-compile /opt/deploy-compile
ENV PATH=/opt/deploy-compile/bin:$PATH DEPLOY_DEVICE=npu
USER 1000:1000
WORKDIR /work
CMD ["deploy-run", "--doctor"]

# Both commands, the Python package and XRT's tools.
FROM base AS full
COPY container/install-full.sh container/choose-device.sh /usr/local/sbin/
# Not a bind mount, whose changes Buildah's layer cache overlooks.
COPY --from=build /opt/wheels /opt/wheels
RUN install-full.sh /opt/wheels
ENV PATH=/opt/venv/bin:$PATH XDG_CACHE_HOME=/tmp/cache
USER 1000:1000
WORKDIR /work
ENTRYPOINT ["choose-device.sh"]
CMD ["bash"]

# Adds the runtime to an image whose distribution has no XRT, such as Debian 12 or Ubuntu 24.04:
#   docker build -f container/application.Dockerfile --build-arg BASE=ubuntu:24.04 container
ARG BASE=debian:12-slim
ARG RUNTIME=deploy-compile-runtime:latest
FROM $RUNTIME AS runtime

FROM $BASE
COPY --from=runtime /opt/deploy-compile /opt/deploy-compile
# Debian 13's XRT needs that release's C library, so programs start through that release's loader.
COPY --from=runtime /usr/lib/x86_64-linux-gnu /opt/xrt/lib/x86_64-linux-gnu
ENV DEPLOY_DEVICE=npu
ENTRYPOINT ["/opt/xrt/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", \
            "--library-path", "/opt/xrt/lib/x86_64-linux-gnu"]
CMD ["/opt/deploy-compile/bin/deploy-run", "--doctor"]

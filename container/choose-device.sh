#!/usr/bin/env bash
# The full image's entry point. A container sees the host's NPU in sysfs even when it was not given
# the device, and `auto` would take that for an NPU that is broken.
if [ "${DEPLOY_DEVICE:-auto}" = auto ] && ! compgen -G '/dev/accel/accel*' >/dev/null; then
  echo "This container has no NPU, so it uses the emulator." \
    "To give it one: --device /dev/accel/accel0 --ulimit memlock=-1" >&2
  export DEPLOY_DEVICE=emulator
fi
exec "$@"

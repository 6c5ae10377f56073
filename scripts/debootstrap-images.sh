#!/usr/bin/env bash
# usage: debootstrap-images.sh runtime|full|tests|application...
# Builds container/'s Dockerfiles with no container engine and no image registry: debootstrap makes
# the images that they start from, and Buildah runs their steps in a chroot. ./dev container runs
# this, and keeps the images apart from the machine's own.
set -euo pipefail
cd "$(dirname "$0")/.."
for tool in debootstrap buildah micromamba; do
  if [ "$(id -u)" != 0 ] || ! command -v $tool >/dev/null; then
    echo "This needs root, micromamba, and the packages debootstrap and buildah." >&2
    exit 2
  fi
done

# make_image NAME COMMAND...: COMMAND fills the folder that it gets as its last argument.
make_image() {
  buildah inspect --type image "$1" &>/dev/null && return
  local container
  container=$(buildah from scratch)
  "${@:2}" "$(buildah mount "$container")"
  buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
  buildah commit --quiet --rm "$container" "$1"
}

# install_debian SUITE FOLDER
install_debian() {
  local mirror
  mirror=$(scripts/debian-mirror.sh)
  debootstrap --variant=minbase "$1" "$2" "$mirror" >/dev/null
  rm "$2"/var/cache/apt/archives/*.deb
  # The machine's own certificate authorities, which its mirrors may depend on.
  if [ -d /usr/local/share/ca-certificates ]; then
    cp -rL /usr/local/share/ca-certificates "$2/usr/local/share/"
  fi
}

install_micromamba() { install -D "$(command -v micromamba)" "$1/bin/micromamba"; }

make_image debian:13-slim install_debian trixie
make_image debian:12-slim install_debian bookworm
make_image "$(grep -o 'mambaorg/[^ ]*' container/Dockerfile)" install_micromamba

# With the checkout's path, locale, toolchain and ccache, only what ./dev has not built is compiled.
borrowed=(--build-arg SOURCE="$PWD" --build-arg LANG="${LANG:-C.UTF-8}"
  --volume "$(realpath .conda):$PWD/.conda:O"
  --volume "$(ccache --get-config cache_dir):/root/.cache/ccache:O")
for target in "$@"; do
  name=deploy-compile-$target
  if [ "$target" = application ]; then
    buildah build --pull-never --file container/application.Dockerfile --tag "$name" container
  else
    buildah build --layers --pull-never --file container/Dockerfile --target "$target" \
      "${borrowed[@]}" --tag "${name%-full}" .
  fi
done

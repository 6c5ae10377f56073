#!/usr/bin/env bash
# Prints the address of a Debian mirror: $DEBIAN_MIRROR, else the one that this machine's apt uses.
set -euo pipefail
suites='bullseye|bookworm|trixie|forky|sid|stable|testing'
mirror=${DEBIAN_MIRROR:-$(apt-get update --print-uris 2>/dev/null |
  sed -nE "s#^'(.*)/dists/($suites)/InRelease' .*#\1#p" | head -n 1 || true)}
if [ -z "$mirror" ]; then
  echo "This machine's apt has no Debian mirror. Set DEBIAN_MIRROR to the address of one." >&2
  exit 1
fi
echo "$mirror"

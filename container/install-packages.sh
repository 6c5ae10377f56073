#!/usr/bin/env bash
# usage: install-packages.sh PACKAGE...
# Installs Debian packages, and leaves no lists behind. PACKAGE/trixie-backports takes a backport.
set -euo pipefail
backports=/etc/apt/sources.list.d/backports.list
if [ ! -f $backports ]; then
  mirror=$(debian-mirror.sh)
  echo "deb $mirror trixie-backports main" >$backports
fi
apt-get -qq update
DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@"
apt-get clean
rm -rf /var/lib/apt/lists/*

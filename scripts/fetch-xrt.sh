#!/usr/bin/env bash
# usage: fetch-xrt.sh FOLDER
# Unpacks XRT from Debian 13's backports into FOLDER, with the C library that it needs. apt runs
# with private state, so this needs no privileges and leaves the system's packages alone.
set -euo pipefail
folder=$1
work=$(mktemp -d)
trap 'rm -rf "$work" "$folder.partial"' EXIT

keyring=/usr/share/keyrings/debian-archive-keyring.gpg
if ! command -v apt-get >/dev/null || [ ! -f $keyring ]; then
  echo "Fetching XRT needs apt and the package debian-archive-keyring." >&2
  exit 1
fi

mirror=$("$(dirname "$0")/debian-mirror.sh")
for suite in trixie trixie-backports; do
  echo "deb [signed-by=$keyring] $mirror $suite main"
done >"$work/sources.list"

mkdir -p "$work"/{state/lists/partial,cache/archives/partial,none}
touch "$work/status"
cat >"$work/apt.conf" <<CONF
Dir::State "$work/state";
Dir::State::status "$work/status";
Dir::Cache "$work/cache";
Dir::Etc::SourceList "$work/sources.list";
Dir::Etc::SourceParts "$work/none";
Dir::Etc::PreferencesParts "$work/none";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
CONF
apt-get -c "$work/apt.conf" -qq update
# linux-libc-dev has the amdxdna driver's header, which the stand-in NPU implements.
apt-get -c "$work/apt.conf" -qq install --download-only --no-install-recommends \
  --target-release trixie-backports \
  libxrt2 libxrt-npu2 libxrt-dev libxrt-utils libxrt-utils-npu uuid-dev linux-libc-dev

mkdir -p "$folder.partial"
for package in "$work"/cache/archives/*.deb; do
  dpkg -x "$package" "$folder.partial"
done
# That C library is for running XRT only: its headers must not shadow the compiler's.
find "$folder.partial/usr/include" -mindepth 1 -maxdepth 1 ! -name xrt ! -name drm ! -name uuid \
  -exec rm -rf {} +
mv "$folder.partial" "$folder"

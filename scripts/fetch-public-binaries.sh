#!/usr/bin/env bash
# usage: fetch-public-binaries.sh FOLDER
# Downloads the files of docs/public-binaries.tsv that FOLDER lacks, and checks them all.
set -euo pipefail
folder=${1:?usage: fetch-public-binaries.sh FOLDER}
list=$(dirname "$0")/../docs/public-binaries.tsv

tail -n +2 "$list" | while read -r name file repository commit path sha256; do
  target=$folder/$name/$file
  [ -f "$target" ] || curl --fail --silent --show-error --location --retry 3 --create-dirs \
    --remove-on-error --output "$target" "https://raw.githubusercontent.com/$repository/$commit/$path"
  echo "$sha256  $target" | sha256sum --check --quiet
done

#!/usr/bin/env bash
# usage: lint-scripts.sh FILE...      (./dev lint runs this)
# Checks shell scripts, Dockerfiles and GitHub's workflows.
status=0
for file in "$@"; do
  case $file in
    *Dockerfile) hadolint "$file" ;;
    .github/workflows/*) actionlint "$file" ;;
    .github/*) actionlint ;; # Actions and settings are checked through the workflows that use them.
    *) shellcheck "$file" ;;
  esac || status=1
done
exit $status

# Builds on a hosted runner, and tests on a borrowed machine's NPU (docs/deploying.md).
name: Borrowed machine
on:
  workflow_dispatch:
permissions:
  contents: read
concurrency:
  group: borrowed-machine

jobs:
  remote:
    if: vars.REMOTE_HOST != ''
    runs-on: ubuntu-24.04
    container: buildpack-deps:trixie-scm
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - name: Test on the host
        shell: bash
        env:
          HOST: ${{ vars.REMOTE_HOST }}
          KEY: ${{ secrets.REMOTE_SSH_KEY }}
          KNOWN_HOSTS: ${{ vars.REMOTE_KNOWN_HOSTS }}
        run: |
          ssh=$(mktemp -d)
          install -m 600 <(echo "$KEY") "$ssh/key"
          unset KEY
          echo "$KNOWN_HOSTS" >"$ssh/known_hosts"
          printf 'IdentityFile %s\nUserKnownHostsFile %s\n' "$ssh/key" "$ssh/known_hosts" >"$ssh/config"
          exec ./dev remote "$HOST" --ssh-config "$ssh/config" --wait 1800 --results remote-results
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: remote-results
          path: remote-results

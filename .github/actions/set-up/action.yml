name: Set up
description: Gives a Debian container what ./dev needs, and the compiler cache of an earlier run.
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        apt-get -qq update
        DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends \
          bzip2 chromium-headless-shell openssh-server python3 zstd
        git config --global --add safe.directory '*'
        echo "CCACHE_DIR=$HOME/.cache/ccache" >>"$GITHUB_ENV"
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
    - uses: actions/cache@v4
      with:
        path: |
          ~/.cache/ccache
          ~/.cache/deploy-compile/tidy
        key: ${{ github.job }}-${{ hashFiles('environment.yml') }}-${{ github.sha }}
        restore-keys: ${{ github.job }}-${{ hashFiles('environment.yml') }}-

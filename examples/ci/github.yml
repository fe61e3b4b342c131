# Copy to .github/workflows/canary.yml. Set the repository variable CANARY_DEB to the address at
# which you keep the package that `make deb` builds, and put your own build in place of `make`.
name: canary

on:
  pull_request:
  push:
    branches: [main]

permissions:
  actions: read
  contents: read
  security-events: write

jobs:
  canary:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - name: Install canary
        env:
          CANARY_DEB: ${{ vars.CANARY_DEB }}
        run: |
          apt-get update
          apt-get install -y build-essential ca-certificates curl git
          curl --fail --location --output /tmp/canary.deb "$CANARY_DEB"
          apt-get install -y /tmp/canary.deb
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: canary build -- make -j"$(nproc)"
      # In a Cargo workspace, leave out the build, and run `cargo canary` for `canary check`.
      - name: Check
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: canary check ${BASE:+--diff "$BASE"} --exit-zero --format sarif --output canary.sarif
      - uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: canary.sarif
          category: canary

# For a Cargo workspace. Copy to .github/workflows/canary.yml, and set CANARY_ARCHIVE.
name: canary

# Code scanning takes the report of a pull request from a fork too, though its token can only read.
on:
  pull_request:
  push:
    branches: [main]

permissions:
  actions: read
  contents: read
  security-events: write

env:
  # Where you keep the archive of `make dist`. It stands here since a fork's pull request gets no variables or secrets.
  CANARY_ARCHIVE: https://example.com/canary-0.1.0-x86_64-linux.tar.gz

jobs:
  canary:
    runs-on: ubuntu-latest
    # This image has cargo, with a rustc whose LLVM canary reads.
    container: rust:1.95-bookworm
    steps:
      - name: Install canary
        run: |
          apt-get update
          apt-get install -y clang
          curl --fail --location --output /tmp/canary.tar.gz "$CANARY_ARCHIVE"
          tar -xzf /tmp/canary.tar.gz -C /usr/local --strip-components=1 --keep-directory-symlink
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      # A pull request is checked out as a merge, whose first parent is the base.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      # With what the main branch has left here, the base is not analysed again.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/canary
          key: canary-${{ github.sha }}
          restore-keys: canary-
      - name: Check
        env:
          BASE: ${{ github.event_name == 'pull_request' && 'HEAD^1' || '' }}
        run: |
          cargo canary ${BASE:+--diff "$BASE"} --exit-zero --format sarif --output canary.sarif
      - uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: canary.sarif
          category: canary

# For a Cargo workspace. Add to .gitlab-ci.yml, and set CANARY_ARCHIVE.
canary:
  # This image has cargo, with a rustc whose LLVM canary reads.
  image: rust:1.95-bookworm
  variables:
    # Where you keep the archive of `make dist`. It stands here since a fork's pipeline has none of the project's variables.
    CANARY_ARCHIVE: https://example.com/canary-0.1.0-x86_64-linux.tar.gz
    GIT_DEPTH: "0"
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  before_script:
    - apt-get update
    - apt-get install -y clang
    - curl --fail --location --output /tmp/canary.tar.gz "$CANARY_ARCHIVE"
    - tar -xzf /tmp/canary.tar.gz -C /usr/local --strip-components=1 --keep-directory-symlink
  script:
    - BASE=$CI_MERGE_REQUEST_DIFF_BASE_SHA
    # GitLab reads a report only from a job that has succeeded.
    - cargo canary ${BASE:+--diff "$BASE"} --exit-zero --format sarif --output canary.sarif
    - cargo canary ${BASE:+--diff "$BASE"} --exit-zero --format html --output canary.html
  artifacts:
    expose_as: canary report
    paths: [canary.html]
    reports:
      sarif: canary.sarif

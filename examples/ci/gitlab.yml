# Add to .gitlab-ci.yml. Set the CI variable CANARY_DEB to the address at which you keep the package
# that `make deb` builds, and put your own build in place of `make`.
canary:
  image: debian:12
  variables:
    GIT_DEPTH: "0"
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  before_script:
    - apt-get update
    - apt-get install -y build-essential ca-certificates curl git
    - curl --fail --location --output /tmp/canary.deb "$CANARY_DEB"
    - apt-get install -y /tmp/canary.deb
  script:
    # In a Cargo workspace, leave out the build, and run `cargo canary` for `canary check`.
    - canary build -- make -j"$(nproc)"
    - BASE=$CI_MERGE_REQUEST_DIFF_BASE_SHA
    # GitLab reads a report only from a job that has succeeded.
    - canary check ${BASE:+--diff "$BASE"} --exit-zero --format sarif --output canary.sarif
    - canary check ${BASE:+--diff "$BASE"} --exit-zero --format html --output canary.html
  artifacts:
    expose_as: canary report
    paths: [canary.html]
    reports:
      sarif: canary.sarif

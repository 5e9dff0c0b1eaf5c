# Check every image in sizer.toml, and comment on the merge request. Add to .gitlab-ci.yml.
# It needs a masked CI/CD variable GITLAB_TOKEN: an access token with the api scope.
variables:
  SIZER_SOURCE: git+https://HOST/OWNER/sizer.git@REF # where your copy of sizer is

.sizer:
  image: python:3.13
  before_script:
    - python3 -m venv /tmp/sizer
    - /tmp/sizer/bin/pip install --quiet "$SIZER_SOURCE"
    - export PATH="$PATH:/tmp/sizer/bin"

size:
  extends: .sizer
  # Use an image that also has the toolchain that the budget file's build commands need.
  stage: test
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  cache:
    key: sizer-$CI_MERGE_REQUEST_DIFF_BASE_SHA
    paths: [.sizer/cache]
    when: always
  script:
    - unset GITLAB_TOKEN
    - sizer ci check
  artifacts:
    paths: [.sizer/report.json]
    when: always

size-comment:
  extends: .sizer
  stage: test
  needs: [size]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      when: always
  resource_group: sizer-$CI_MERGE_REQUEST_IID
  allow_failure: true # the verdict is the other job's
  variables:
    GIT_STRATEGY: empty # "none" would keep the report of the runner's last job
  script:
    - sizer ci comment --reports .sizer/report.json

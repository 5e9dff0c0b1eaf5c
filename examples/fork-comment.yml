# The fork recipe, part 2: comment with a token that may write. It runs from the default branch.
# Never check out or run the pull request's code here.
name: Size comment

on:
  workflow_run:
    workflows: [Size] # the name in fork-check.yml
    types: [completed]

permissions:
  actions: read
  pull-requests: write

concurrency:
  group: size-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion)
    runs-on: ubuntu-latest
    steps:
      # A stranger made these files, so they go where nothing is run from.
      - uses: actions/download-artifact@v8
        with:
          pattern: sizer-*
          path: ${{ runner.temp }}/reports
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: OWNER/sizer@REF
        with:
          reports: ${{ runner.temp }}/reports

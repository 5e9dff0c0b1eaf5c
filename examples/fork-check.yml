# The fork recipe, part 1: build the pull request's code with a read-only token.
# Copy to .github/workflows/ with fork-comment.yml, and replace OWNER/sizer@REF in both.
name: Size

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  size:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      # Install here the toolchain that the budget file's build commands need.
      - id: sizer
        uses: OWNER/sizer@REF
        with:
          comment: false
      - if: ${{ !cancelled() && steps.sizer.outputs.report }}
        uses: actions/upload-artifact@v6
        with:
          name: sizer-report
          path: ${{ steps.sizer.outputs.report }}
          overwrite: true

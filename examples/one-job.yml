# Check every image in sizer.toml, and comment on the pull request.
# Copy to .github/workflows/, and put the place of your copy of sizer for OWNER/sizer@REF.
# On Gitea or Forgejo, that place is a full address: https://HOST/OWNER/sizer@REF.
name: Size

on:
  pull_request:
  merge_group:
  push:
    branches: [main] # caches the snapshots that later pull requests compare with

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}

jobs:
  size:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      # Install here the toolchain that the budget file's build commands need.
      - uses: OWNER/sizer@REF

# Check each image in a job of its own, and post one comment for all.
# Copy to .github/workflows/, and put the place of your copy of sizer for OWNER/sizer@REF.
name: Size

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}

jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        image: [c6, m4] # the names in sizer.toml
    steps:
      - uses: actions/checkout@v5
      # Install here the toolchain that the image's build command needs.
      - id: sizer
        uses: OWNER/sizer@REF
        with:
          images: ${{ matrix.image }}
          comment: false
      - if: ${{ !cancelled() && steps.sizer.outputs.report }}
        uses: actions/upload-artifact@v6
        with:
          name: sizer-${{ matrix.image }}
          path: ${{ steps.sizer.outputs.report }}
          overwrite: true

  comment:
    needs: check
    # In a merge queue it posts nothing, but still gives the verdict on all images together.
    if: ${{ !cancelled() && github.event_name != 'push' }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: sizer-*
          path: ${{ runner.temp }}/reports
      - uses: OWNER/sizer@REF
        with:
          reports: ${{ runner.temp }}/reports

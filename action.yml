name: sizer
description: Hold firmware images against their budgets, and comment on the pull request.
branding:
  icon: bar-chart-2
  color: green

inputs:
  budget:
    description: The budget file.
    default: sizer.toml
  base:
    description: >-
      A git ref or a folder of snapshots. "auto" chooses by the event, and an empty value leaves
      it to the budget file.
    default: auto
  images:
    description: The images to check, or with `reports` to expect, between commas. Default, all.
    default: ""
  build:
    description: With "false", head's files are taken as earlier steps left them.
    default: "true"
  code:
    description: With "true", the snapshots in the output hold the firmware's bytes and secrets.
    default: "false"
  reports:
    description: A folder of reports from other jobs, to comment on in place of a check.
    default: ""
  comment:
    description: Whether to comment on the pull request.
    default: "true"
  skip-unchanged:
    description: With "true" and no change, only an existing comment is updated.
    default: "false"
  key:
    description: Each key has a comment of its own.
    default: default
  token:
    description: The token that comments. The action gives it to no step that builds.
    default: ${{ github.token }}
  author:
    description: For a GitHub App's token, its login, as in NAME[bot].
    default: ""
  python:
    description: A Python 3.11 or later to install sizer with. Default, one from setup-python.
    default: ""

outputs:
  report:
    description: The path of the check's JSON.
    value: ${{ steps.check.outputs.report }}
  snapshots:
    description: The folder of head's snapshots.
    value: ${{ steps.check.outputs.snapshots }}

runs:
  using: composite
  steps:
    - id: python
      if: inputs.python == ''
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false

    - id: install
      name: Install sizer
      shell: bash
      env:
        PYTHON: ${{ inputs.python || steps.python.outputs.python-path }}
        FROM_SETUP: ${{ steps.python.outputs.python-path }}
        SOURCE: ${{ github.action_path }}
      run: |
        # In a container or on a self-hosted runner, that Python does not find its own library.
        own=${LD_LIBRARY_PATH:-}
        if [ -n "$FROM_SETUP" ]; then export LD_LIBRARY_PATH=${FROM_SETUP%/*/*}/lib${own:+:$own}; fi
        home=$RUNNER_TEMP/sizer
        # -I keeps the checkout's own files from being imported.
        "$PYTHON" -I -m venv "$home/venv"
        bin=$home/venv/bin
        [ -d "$bin" ] || bin=$home/venv/Scripts
        "$bin/python" -I -m pip install --quiet --disable-pip-version-check "$SOURCE"
        printf 'LD_LIBRARY_PATH=%q SIZER_CI_LIBRARY_PATH=%q exec %q "$@"\n' \
          "${LD_LIBRARY_PATH:-}" "$own" "$bin/sizer" > "$home/run"
        echo "out=$(mktemp -d "$home/run.XXXXXX")" >> "$GITHUB_OUTPUT"

    # What goes wrong in the next steps is in the report, and the last step fails the job for it.
    - id: base
      name: Find the base
      if: inputs.reports == ''
      shell: bash
      env:
        BUDGET: ${{ inputs.budget }}
        BASE: ${{ inputs.base }}
        IMAGES: ${{ inputs.images }}
      run: |
        rm -rf .sizer-cache # only the cache may supply a base, and never the checkout
        bash "$RUNNER_TEMP/sizer/run" ci base --budget "$BUDGET" --base "$BASE" --images "$IMAGES" ||
          true

    # actions/cache finds an entry only under the very path that it was saved from, and only a
    # relative one is the same on every runner. The folder is out of the checkout during the builds.
    - id: restore
      if: steps.base.outputs.cache != ''
      uses: actions/cache/restore@v5
      with:
        path: .sizer-cache
        key: ${{ steps.base.outputs.cache }}
        restore-keys: ${{ steps.base.outputs.cache }}-

    - id: check
      name: Check the budgets
      if: inputs.reports == ''
      shell: bash
      env:
        SIZER_CI_BUDGET: ${{ inputs.budget }}
        SIZER_CI_BASE: ${{ inputs.base }}
        SIZER_CI_IMAGES: ${{ inputs.images }}
        SIZER_CI_OUT: ${{ steps.install.outputs.out }}
        SIZER_CI_AS_IS: ${{ inputs.build == 'false' && 'yes' || '' }}
        SIZER_CI_CODE: ${{ inputs.code == 'true' && 'yes' || '' }}
      run: |
        cache=$SIZER_CI_OUT/cache
        [ ! -d .sizer-cache ] || mv .sizer-cache "$cache"
        bash "$RUNNER_TEMP/sizer/run" ci check --budget "$SIZER_CI_BUDGET" --base "$SIZER_CI_BASE" \
          --images "$SIZER_CI_IMAGES" --out "$SIZER_CI_OUT" --cache "$cache" \
          ${SIZER_CI_AS_IS:+--no-build} ${SIZER_CI_CODE:+--code} || true
        [ ! -d "$cache" ] || mv "$cache" .sizer-cache

    - id: save
      if: steps.check.outputs.cache != '' && steps.check.outputs.cache != steps.restore.outputs.cache-matched-key
      uses: actions/cache/save@v5
      with:
        path: .sizer-cache
        key: ${{ steps.check.outputs.cache }}

    - id: tidy
      name: Take the cache out of the checkout
      if: inputs.reports == ''
      shell: bash
      run: rm -rf .sizer-cache

    - id: tell
      name: Write the summary, annotate and comment
      shell: bash
      env:
        OUT: ${{ steps.install.outputs.out }}
        REPORTS: ${{ inputs.reports }}
        IMAGES: ${{ inputs.images }}
        SILENT: ${{ inputs.comment != 'true' && 'yes' || '' }}
        SKIP: ${{ inputs.skip-unchanged == 'true' && 'yes' || '' }}
        KEY: ${{ inputs.key }}
        AUTHOR: ${{ inputs.author }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: >-
        bash "$RUNNER_TEMP/sizer/run" ci comment --out "$OUT" --images "$IMAGES" --key "$KEY"
        --author "$AUTHOR" ${REPORTS:+--reports "$REPORTS"} ${SILENT:+--no-comment}
        ${SKIP:+--skip-unchanged}

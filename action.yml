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
    description: The token that comments. It is not in the environment of the builds.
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
        PYTHON: ${{ inputs.python || steps.python.outputs.python-path || 'python3' }}
        SOURCE: ${{ github.action_path }}
      run: |
        venv=$RUNNER_TEMP/sizer/venv
        # -I keeps the checkout's own files from being imported.
        "$PYTHON" -I -m venv "$venv"
        bin=$venv/bin
        [ -d "$bin" ] || bin=$venv/Scripts
        "$bin/python" -I -m pip install --quiet --disable-pip-version-check "$SOURCE"
        echo "sizer=$bin/sizer" >> "$GITHUB_OUTPUT"

    - id: base
      name: Find the base
      if: inputs.reports == ''
      shell: bash
      env:
        WANTED: ${{ inputs.base }}
        BUDGET: ${{ inputs.budget }}
        IMAGES: ${{ inputs.images }}
        BEFORE: ${{ github.event.merge_group.base_sha || github.event.before }}
        MAIN: ${{ github.event.repository.default_branch }}
      run: |
        base=$WANTED
        if [ "$base" = auto ]; then
          case $GITHUB_EVENT_NAME:$GITHUB_REF:$BEFORE in
            pull_request*) base=origin/$GITHUB_BASE_REF ;;
            merge_group:* | push:refs/heads/"$MAIN":*[1-9a-f]*) base=$BEFORE ;;
            *) base=origin/${MAIN:-$GITHUB_REF_NAME} ;;
          esac
        fi
        printf 'ref=%s\n' "${base//$'\n'/}" >> "$GITHUB_OUTPUT"
        if [ -z "$base" ] || [ -d "$base" ]; then exit 0; fi

        # What goes wrong from here on is explained by the check.
        cd -- "$(dirname -- "$BUDGET")" && head=$(git rev-parse HEAD) || exit 0
        if [ "$WANTED" = auto ] && [[ $GITHUB_REF == refs/pull/* ]] && [ "$head" = "$GITHUB_SHA" ]; then
          git rev-parse --quiet --verify HEAD^ > /dev/null ||
            git fetch --quiet --no-tags --depth=2 origin "$head" || true
          commit=$(git rev-parse --quiet --verify HEAD^) || exit 0
        else
          if [ "$(git rev-parse --is-shallow-repository)" = true ]; then
            git fetch --quiet --unshallow origin "$head" '+refs/heads/*:refs/remotes/origin/*' \
              'refs/tags/*:refs/tags/*' || true
          fi
          commit=$(git merge-base HEAD -- "$base" 2> /dev/null || git merge-base HEAD "origin/$base") ||
            exit 0
        fi
        job=$(printf '%s\n' "$RUNNER_OS" "$BUDGET" "$IMAGES" | cksum | cut -d' ' -f1)
        printf '%s\n' "commit=$commit" "head=$head" "cache=sizer-$job" >> "$GITHUB_OUTPUT"

    - id: restore
      if: steps.base.outputs.cache != ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/sizer/cache
        key: ${{ steps.base.outputs.cache }}-${{ steps.base.outputs.commit }}
        restore-keys: ${{ steps.base.outputs.cache }}-${{ steps.base.outputs.commit }}-

    - id: check
      name: Check the budgets
      if: inputs.reports == ''
      shell: bash
      env:
        SIZER: ${{ steps.install.outputs.sizer }}
        SIZER_BASE: ${{ steps.base.outputs.ref }}
        SIZER_BUDGET: ${{ inputs.budget }}
        SIZER_IMAGES: ${{ inputs.images }}
        SIZER_BUILD: ${{ inputs.build }}
      run: |
        out=$(mktemp -d "$RUNNER_TEMP/sizer/run.XXXXXX")
        options=(--format json --output "$out/report.json" --save "$out/snapshots")
        options+=(--cache "$RUNNER_TEMP/sizer/cache")
        if [ -n "$SIZER_BASE" ]; then options+=(--base "$SIZER_BASE"); fi
        if [ "$SIZER_BUILD" = false ]; then options+=(--no-build); fi
        while read -r image; do
          if [ -n "$image" ]; then options+=(--image "$image"); fi
        done <<< "${SIZER_IMAGES//,/$'\n'}"
        code=0
        "$SIZER" check "${options[@]}" -- "$SIZER_BUDGET" || code=$?
        # An earlier commit's pass must not be left standing on the pull request.
        [ -f "$out/report.json" ] ||
          echo '{"schema": 1, "ok": false, "images": []}' > "$out/report.json"
        printf '%s\n' "code=$code" "report=$out/report.json" "snapshots=$out/snapshots" \
          >> "$GITHUB_OUTPUT"

    - id: keep
      name: Choose the snapshots to cache
      if: steps.base.outputs.cache != ''
      shell: bash
      env:
        CACHE: ${{ steps.base.outputs.cache }}
        BASE_COMMIT: ${{ steps.base.outputs.commit }}
        HEAD_COMMIT: ${{ steps.base.outputs.head }}
      run: |
        # A pull request needs its base again. A branch's head is the base of what comes next.
        commit=$HEAD_COMMIT
        if [[ $GITHUB_EVENT_NAME == pull_request* ]]; then commit=$BASE_COMMIT; fi
        cd "$RUNNER_TEMP/sizer/cache" 2> /dev/null || exit 0
        shopt -s nullglob
        for file in *.json; do [[ $file == "$commit"-* ]] || rm -- "$file"; done
        kept=(*.json)
        if [ ${#kept[@]} -gt 0 ]; then
          echo "key=$CACHE-$commit-$(echo "${kept[@]}" | cksum | cut -d' ' -f1)" >> "$GITHUB_OUTPUT"
        fi

    - id: save
      if: steps.keep.outputs.key != '' && steps.keep.outputs.key != steps.restore.outputs.cache-matched-key
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/sizer/cache
        key: ${{ steps.keep.outputs.key }}

    - id: tell
      name: Write the summary, annotate and comment
      shell: bash
      env:
        SIZER: ${{ steps.install.outputs.sizer }}
        REPORTS: ${{ inputs.reports || steps.check.outputs.report }}
        CHECK_CODE: ${{ steps.check.outputs.code }}
        IMAGES: ${{ inputs.images }}
        COMMENT: ${{ inputs.comment }}
        SKIP_UNCHANGED: ${{ inputs.skip-unchanged }}
        KEY: ${{ inputs.key }}
        AUTHOR: ${{ inputs.author }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        options=(--key "$KEY" --expect "${IMAGES//$'\n'/,}" --author "$AUTHOR")
        if [ "$SKIP_UNCHANGED" = true ]; then options+=(--skip-unchanged); fi
        summary=$RUNNER_TEMP/sizer/summary.md
        summarize() {
          "$SIZER" comment "${options[@]}" --dry-run --annotate --exit-code -- "$REPORTS" > "$summary"
        }
        code=0
        summarize || code=$?
        if [ ! -s "$summary" ]; then
          # No report arrived, or one was refused. That is news for the pull request too.
          REPORTS=$RUNNER_TEMP/sizer/none.json
          echo '{"schema": 1, "ok": false, "images": []}' > "$REPORTS"
          summarize || true
        fi
        cat "$summary" >> "$GITHUB_STEP_SUMMARY"
        if [ "${CHECK_CODE:-0}" -gt "$code" ]; then code=$CHECK_CODE; fi

        posted=0
        if [ "$COMMENT" = true ] && [[ $GITHUB_EVENT_NAME =~ ^(pull_request|workflow_run) ]]; then
          "$SIZER" comment "${options[@]}" -- "$REPORTS" || posted=$?
        fi
        if [ "$GITHUB_EVENT_NAME" = workflow_run ]; then
          code=$posted  # the run that measured has already given the verdict
        elif [ "$posted" != 0 ]; then
          echo "::warning title=sizer::No comment was posted. The log says why."
        fi
        exit "$code"

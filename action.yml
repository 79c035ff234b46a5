name: launchfit
description: Find the CUDA and HIP kernel launches that fail on GPUs you don't own. Needs no GPU.
branding: {icon: cpu, color: blue}

inputs:
  args:
    description: >-
      Arguments for `launchfit check`, such as `-p build -t sm_90,sm_120`. Quotes group words; no shell reads them.
      Leave it out to use the project's settings.
    default: ""
  working-directory:
    description: Where to run it.
    default: "."
  html:
    description: Also write the HTML page. That compiles every kernel for every target, so it takes longer.
    default: "false"
  cache:
    description: Keep compile results between runs.
    default: "true"
  install-clang:
    description: >-
      Install a clang from PyPI, which reads the launches. Turn it off if the runner has nvcc and a clang of its own.
    default: "true"

outputs:
  sarif:
    description: The SARIF file, for github/codeql-action/upload-sarif.
    value: ${{ steps.check.outputs.sarif }}
  json:
    description: The JSON report.
    value: ${{ steps.check.outputs.json }}
  html:
    description: The HTML page, if it was asked for.
    value: ${{ steps.check.outputs.html }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - id: install
      name: Install launchfit
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INSTALL_CLANG: ${{ inputs.install-clang }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/launchfit-venv"
        if ! command -v nvcc >/dev/null; then extra='[cuda]'
        elif [ "$INSTALL_CLANG" = true ]; then extra='[clang]'
        else extra=''; fi
        "$RUNNER_TEMP/launchfit-venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH$extra"
    - if: inputs.cache == 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/launchfit-cache
        key: launchfit-${{ github.job }}-${{ strategy.job-index }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: launchfit-${{ github.job }}-${{ strategy.job-index }}-
    - id: check
      name: Check the launches
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        LAUNCHFIT_ARGS: ${{ inputs.args }}
        LAUNCHFIT_HTML: ${{ inputs.html }}
        LAUNCHFIT_CACHE: ${{ runner.temp }}/launchfit-cache
      run: |
        out=$(mktemp -d "$RUNNER_TEMP/launchfit-report.XXXXXX")
        also=(--also "markdown=$out/summary.md" --also "sarif=$out/report.sarif" --also "json=$out/report.json")
        if [ "$LAUNCHFIT_HTML" = true ]; then also+=(--also "html=$out/report.html"); fi
        # xargs takes quotes off, and expands nothing.
        printf '%s' "$LAUNCHFIT_ARGS" | xargs -r printf '%s\0' > "$out/args"
        mapfile -d '' words < "$out/args"
        status=0
        "$RUNNER_TEMP/launchfit-venv/bin/launchfit" check "${also[@]}" "${words[@]}" || status=$?
        if [ -f "$out/summary.md" ]; then cat "$out/summary.md" >> "$GITHUB_STEP_SUMMARY"; fi
        for kind in sarif json html; do
          if [ -f "$out/report.$kind" ]; then echo "$kind=$out/report.$kind" >> "$GITHUB_OUTPUT"; fi
        done
        exit "$status"
    # A run that fails or is cancelled has compiled things worth keeping too.
    - if: always() && inputs.cache == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/launchfit-cache
        key: launchfit-${{ github.job }}-${{ strategy.job-index }}-${{ github.run_id }}-${{ github.run_attempt }}

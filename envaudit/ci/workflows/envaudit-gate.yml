# Holds a pull request against its base: behaviour, costs and replay.
# This runs the pull request's code, so its token cannot write. envaudit-history.yml posts the comment.
name: envaudit gate

on: pull_request

permissions:
  contents: read

concurrency:
  group: envaudit-gate-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  ENVAUDIT_SOURCE: <% source %>

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
<# include "install.yml" #>
      - name: Install Valgrind, which counts instructions
        run: command -v valgrind || (sudo apt-get update -q && sudo apt-get install -qy valgrind)
      - name: Compare with the base
        working-directory: <% folder %>
        run: envaudit history HEAD~1..HEAD --runtime venv --out "$RUNNER_TEMP/gate"
      - name: Show the summary
        if: ${{ !cancelled() }}
        run: head -c 1000000 "$RUNNER_TEMP/gate/summary.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: envaudit-gate
          path: ${{ runner.temp }}/gate
          include-hidden-files: true

# Each night: measures the new commits, keeps the history on the branch envaudit-history, and publishes its site.
# After each run of the gate: updates the one comment on that pull request.
# No job whose token can write runs the code of the project, or of a pull request.
name: envaudit history

on:
  schedule:
    - cron: "37 2 * * *"
  workflow_dispatch:
  workflow_run:
    workflows: [envaudit gate]
    types: [completed]

permissions: {}

concurrency:
  group: envaudit-history-${{ github.event.workflow_run.head_sha }}

env:
  ENVAUDIT_SOURCE: <% source %>

jobs:
  measure:
    if: >-
      github.event_name == 'schedule' ||
      (github.event_name == 'workflow_dispatch' && github.ref_name == github.event.repository.default_branch)
    runs-on: ubuntu-latest
    permissions:
      contents: read
    defaults:
      run:
        working-directory: <% folder %>
    outputs:
      packed: ${{ steps.pack.outcome }}
      built: ${{ steps.site.outcome }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
<# include "install.yml" #>
      - name: Install Valgrind, which counts instructions
        run: command -v valgrind || (sudo apt-get update -q && sudo apt-get install -qy valgrind)
      - name: Open the history
        id: open
        run: |
          git init --quiet --initial-branch=envaudit-history results/history
          if git show-ref --quiet refs/remotes/origin/envaudit-history; then
            git -C results/history pull --quiet "$GITHUB_WORKSPACE" refs/remotes/origin/envaudit-history
          fi
          touch "$RUNNER_TEMP/opened"
      - name: Measure the new commits
        timeout-minutes: 330  # the next night goes on from where this one stopped
        run: envaudit history --runtime venv
      - name: Pack the history
        id: pack
        if: ${{ !cancelled() && steps.open.outcome == 'success' }}
        run: |
          cd results/history
          printf '%s\n' 'traces/' 'seeds/' 'run-log.txt' > .gitignore
          git add --all
          git diff --cached --quiet || git -c user.name=envaudit -c user.email= commit --quiet --message "Measure $GITHUB_SHA"
          git bundle create --quiet "$RUNNER_TEMP/history.bundle" envaudit-history
          find . -maxdepth 2 -name summary.md -newer "$RUNNER_TEMP/opened" -exec head -c 1000000 {} \; >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        with:
          name: envaudit-history
          path: ${{ runner.temp }}/history.bundle
          retention-days: 3
      - name: Build the site
        id: site
        if: ${{ !cancelled() && steps.open.outcome == 'success' }}
        run: envaudit site results/history --out "$RUNNER_TEMP/site"
      - uses: actions/upload-pages-artifact@v4
        if: ${{ !cancelled() && steps.site.outcome == 'success' }}
        with:
          path: ${{ runner.temp }}/site

  keep:
    needs: measure
    if: ${{ !cancelled() && needs.measure.outputs.packed == 'success' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          name: envaudit-history
          path: ${{ runner.temp }}
      - name: Push the history
        run: |
          git fetch --quiet "$RUNNER_TEMP/history.bundle" envaudit-history
          git push --quiet origin FETCH_HEAD:refs/heads/envaudit-history

  publish:
    needs: measure
    if: ${{ !cancelled() && needs.measure.outputs.built == 'success' }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v4
        id: pages

  comment:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion != 'cancelled'
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v6  # the default branch, and not the pull request
        with:
          persist-credentials: false
<# include "install.yml" #>
      - uses: actions/download-artifact@v7  # it is read as data, and none of it is run
        continue-on-error: true
        with:
          name: envaudit-gate
          path: ${{ runner.temp }}/gate
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - name: Comment
        run: envaudit comment "$RUNNER_TEMP/gate"
        env:
          GITHUB_TOKEN: ${{ github.token }}

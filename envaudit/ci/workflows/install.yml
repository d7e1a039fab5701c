      - uses: actions/setup-python@v6
        with:
          python-version: <% python %>
      - name: Install envaudit
        run: |
          python -m venv "$RUNNER_TEMP/envaudit"
          cd "$GITHUB_WORKSPACE"
          "$RUNNER_TEMP/envaudit/bin/pip" install --quiet "$ENVAUDIT_SOURCE"
          echo "$RUNNER_TEMP/envaudit/bin" >> "$GITHUB_PATH"

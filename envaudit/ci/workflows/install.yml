      - uses: actions/setup-python@v6
        with:
          python-version: <% python %>
      - name: Install envaudit
        run: |
          python -m venv "$RUNNER_TEMP/envaudit"
          cd "$GITHUB_WORKSPACE"
          export VIRTUAL_ENV="$RUNNER_TEMP/envaudit"
          "$VIRTUAL_ENV/bin/pip" install --quiet uv
          "$VIRTUAL_ENV/bin/uv" pip install --quiet --no-config "$ENVAUDIT_SOURCE"
          echo "$VIRTUAL_ENV/bin" >> "$GITHUB_PATH"

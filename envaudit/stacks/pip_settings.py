"""Asks pip for its settings. Only pip knows all the files that they can stand in."""

import ast
import contextlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from functools import cache

_PLACES = ("HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "PIP_CONFIG_FILE")


def pip_settings() -> dict[str, str]:
    """Those that hold for `pip install`, by their long options. Without any pip, its variables still count."""
    settings = dict(_in_files(tuple(map(os.environ.get, _PLACES))))
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            settings[name.removeprefix("PIP_").lower().replace("_", "-")] = value
    return settings


@cache
def _in_files(places: tuple[str | None, ...]) -> dict[str, str]:
    """`places` are what the answer depends on."""
    pip = [sys.executable, "-m", "pip"] if importlib.util.find_spec("pip") else [shutil.which("pip3") or "pip"]
    found = []
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        variables = {
            name: value for name, value in os.environ.items() if name in _PLACES or not name.startswith("PIP_")
        }
        done = subprocess.run(
            [*pip, "config", "list"], capture_output=True, text=True, timeout=60, env=variables, cwd="/"
        )
        found = re.findall(r"^(global|install)\.([\w-]+)=(.+)$", done.stdout, re.MULTILINE)
    return {name: str(ast.literal_eval(value)) for _, name, value in sorted(found)}  # install comes after global

"""Calls uv, which resolves and installs every stack.

tools/bootstrap.py installs envaudit's own dependencies through this module, so it may import none of them but uv.
"""

import configparser
import contextlib
import os
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from uv import find_uv_bin

from envaudit.core.errors import StackError
from envaudit.core.secrets import without_secrets

BASE_PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
"""Given to uv by path, which spares it pyenv's shims and any download."""
_PIP_SETTINGS = {"index-url": "UV_DEFAULT_INDEX", "extra-index-url": "UV_EXTRA_INDEX_URL", "cert": "SSL_CERT_FILE"}

# uv is found through these. In Python 3.11, a thread reads None from them while another is filling them in.
sysconfig.get_config_vars()


def uv(
    *arguments: str | Path,
    doing: str,
    stdin: str = "",
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
    reads_project: bool = False,
) -> str:
    """Returns uv's output. A failure carries uv's own reason. An empty variable is unset.

    With `reads_project`, the settings of the project in `folder` hold too.
    """
    settings = [] if reads_project else _configuration()
    voice = "--no-progress" if arguments[0] == "build" else "--quiet"  # which would hide what a backend says
    command = [find_uv_bin(), voice, "--color", "never", *settings, *map(str, arguments)]
    given = variables or {}
    environment = {name: value for name, value in {**_environment(), **given}.items() if value or name not in given}
    result = subprocess.run(
        command, input=stdin, capture_output=True, text=True, errors="replace", env=environment, cwd=folder
    )
    if result.returncode:
        reason = without_secrets(result.stderr.strip())
        raise StackError(f"{doing} failed:\n{reason[-3000:]}")
    return result.stdout


def _configuration() -> list[str]:
    """The user's or the system's uv.toml, where a private index is set; never that of the current project."""
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "uv" / "uv.toml"
    files = [os.environ.get("UV_CONFIG_FILE", ""), str(user), "/etc/uv/uv.toml"]
    return next((["--config-file", file] for file in files if os.path.isfile(file)), ["--no-config"])


def _environment() -> dict[str, str]:
    """uv ignores pip's settings, which are how most machines name a private index; they are passed on."""
    environment = dict(os.environ)
    if "UV_INDEX_URL" in environment:
        return environment
    pip = configparser.RawConfigParser()
    files = ["/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf", os.environ.get("PIP_CONFIG_FILE", "")]
    with contextlib.suppress(configparser.Error, UnicodeDecodeError):
        pip.read([os.path.expanduser(file) for file in files if file])
    for option, variable in _PIP_SETTINGS.items():
        value = environment.get("PIP_" + option.upper().replace("-", "_")) or pip.get("global", option, fallback="")
        if value:
            environment.setdefault(variable, " ".join(value.split()) if "index" in option else value)
    return environment

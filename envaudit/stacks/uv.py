"""Calls uv, which resolves and installs every stack.

tools/bootstrap.py installs envaudit's own dependencies through this module, so it may import none of them but uv.
"""

import os
import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Mapping
from pathlib import Path

from uv import find_uv_bin

from envaudit.core.errors import StackError
from envaudit.core.secrets import without_secrets
from envaudit.stacks.pip_settings import pip_settings

BASE_PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
"""Given to uv by path, which spares it pyenv's shims and any download."""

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
    given = variables or {}
    of_pip, options = _from_pip(has_order=reads_project or "UV_INDEX" in given)
    command = [find_uv_bin(), voice, "--color", "never", *settings, *map(str, arguments)]
    command += [option for option in options if arguments[0] in ("pip", "build") and option not in command]
    environment = {
        name: value for name, value in {**of_pip, **os.environ, **given}.items() if value or name not in given
    }
    result = subprocess.run(
        command, input=stdin, capture_output=True, text=True, errors="replace", env=environment, cwd=folder
    )
    if result.returncode:
        reason = without_secrets(result.stderr.strip())
        if len(reason) > 3000:  # the start names the package, and the end has a compiler's last words
            reason = f"{reason[:500]}\n...\n{reason[-2500:]}"
        raise StackError(f"{doing} failed:\n{reason}")
    return result.stdout


def _settings_file() -> str | None:
    """The user's or the system's uv.toml, where a private index is set; never that of the current project."""
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "uv" / "uv.toml"
    return next(filter(os.path.isfile, [os.environ.get("UV_CONFIG_FILE", ""), str(user), "/etc/uv/uv.toml"]), None)


def _configuration() -> list[str]:
    file = _settings_file()
    return ["--config-file", file] if file else ["--no-config"]


def _has_own_index() -> bool:
    """Whether uv's own settings name one, which then holds in place of all of pip's."""
    if any(os.environ.get(name) for name in ("UV_INDEX_URL", "UV_INDEX")):
        return True
    try:
        settings = tomllib.loads(Path(_settings_file() or os.devnull).read_text("utf-8-sig"))
    except (OSError, ValueError):  # uv says what is wrong with it
        return False
    return any(key in table for table in (settings, settings.get("pip", {})) for key in ("index", "index-url"))


def _from_pip(has_order: bool) -> tuple[dict[str, str], list[str]]:
    """uv ignores pip's settings, which are how most machines name a private index. These are the variables and the
    options of `uv pip` that say the same.

    pip takes the best version of any index, and uv that of the first which has the package. Where a project `has_order`
    for its indexes, that keeps a stranger's namesake out, and stays.
    """
    pip = pip_settings()
    variables = {"SSL_CERT_FILE": pip.get("cert"), "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split())}
    if not any(os.environ.get(name) for name in ("https_proxy", "http_proxy")):
        variables.update(HTTPS_PROXY=pip.get("proxy"), HTTP_PROXY=pip.get("proxy"))
    options = []
    if not _has_own_index():
        extra = " ".join(pip.get("extra-index-url", "").split())
        variables.update(UV_DEFAULT_INDEX=pip.get("index-url"), UV_EXTRA_INDEX_URL=extra)
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match" if extra and not has_order else None
        variables["UV_FIND_LINKS"] = ",".join(filter(_has_files, pip.get("find-links", "").split()))
        if pip.get("no-index", "").lower() in ("1", "true", "yes", "on", "y", "t"):
            options.append("--no-index")
    return {name: value for name, value in variables.items() if value}, options


def _has_files(place: str) -> bool:
    """pip passes over a folder that is not there, and uv would stop."""
    return "://" in place or os.path.isfile(place) or (os.path.isdir(place) and bool(os.listdir(place)))

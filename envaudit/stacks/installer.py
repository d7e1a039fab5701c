"""Calls uv, which resolves and installs every stack."""

import configparser
import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from envaudit.core.errors import StackError
from envaudit.stacks.cache import cached_folder, content_key

BASE_PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
"""Given to uv by path, which spares it pyenv's shims and any download."""
RESOLVING = ("--no-header", "--no-annotate", "--emit-index-url", "--emit-find-links", "--python", BASE_PYTHON)
_PIP_SETTINGS = {"index-url": "UV_DEFAULT_INDEX", "extra-index-url": "UV_EXTRA_INDEX_URL", "cert": "SSL_CERT_FILE"}


def uv(
    *arguments: str | Path, doing: str, stdin: str = "", tools: Path | None = None, folder: Path | None = None
) -> str:
    """Returns uv's output. A failure carries uv's own reason. `tools` is a folder of programs for builds."""
    command = [find_uv_bin(), "--quiet", "--color", "never", *_configuration(), *map(str, arguments)]
    environment = _environment()
    if tools is not None:
        environment["PATH"] = os.pathsep.join([str(tools), environment.get("PATH", os.defpath)])
    result = subprocess.run(
        command, input=stdin, capture_output=True, text=True, errors="replace", env=environment, cwd=folder
    )
    if result.returncode:
        reason = re.sub(r"://[^/\s]*@", "://", result.stderr.strip())
        raise StackError(f"{doing} failed:\n{reason[-3000:]}")
    return result.stdout


def install(lock: str, *options: str | Path, doing: str) -> None:
    """Old sources call swig while they are built, without asking for it. Where that fails, they are given it."""
    if build_name := re.search(r"^torch==\S+\+(cpu|xpu|cu\d+|rocm[\d.]+)$", lock, re.MULTILINE):
        options = options if "/whl/" in lock else (*options, "--torch-backend", build_name[1])  # PyTorch's own index
    try:
        uv("pip", "sync", *options, "-", stdin=lock, doing=doing)
    except StackError as error:
        if "command 'swig' failed" not in str(error):
            raise
        pinned = re.search(r"^swig==\S+$", lock, re.MULTILINE)
        swig = pinned[0] if pinned else "swig"

        def build(folder: Path) -> None:
            uv("venv", "--no-project", "--python", BASE_PYTHON, folder, doing=doing)
            uv("pip", "install", "--python", folder / "bin" / "python", swig, doing=doing)

        tools = cached_folder("tools", content_key(BASE_PYTHON, swig), build) / "bin"
        uv("pip", "sync", *options, "-", stdin=lock, doing=doing, tools=tools)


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

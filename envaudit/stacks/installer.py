"""Calls uv, which resolves and installs every stack."""

import configparser
import contextlib
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from envaudit.core.errors import StackError
from envaudit.core.secrets import without_secrets
from envaudit.stacks.cache import cached_folder, content_key, scratch_folder
from envaudit.stacks.origins import address_of, origins_of, split_origin, write_project

BASE_PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
"""Given to uv by path, which spares it pyenv's shims and any download."""
RESOLVING = ("--no-header", "--no-annotate", "--emit-index-url", "--emit-find-links", "--python", BASE_PYTHON)
WITHOUT_DEFAULT_INDEX = {"UV_DEFAULT_INDEX": "", "UV_INDEX_URL": ""}
"""uv would let these overrule the index that a stack names for itself."""
_PIP_SETTINGS = {"index-url": "UV_DEFAULT_INDEX", "extra-index-url": "UV_EXTRA_INDEX_URL", "cert": "SSL_CERT_FILE"}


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
    environment = _environment()
    for name, value in (variables or {}).items():
        if value:
            environment[name] = value
        else:
            environment.pop(name, None)
    result = subprocess.run(
        command, input=stdin, capture_output=True, text=True, errors="replace", env=environment, cwd=folder
    )
    if result.returncode:
        reason = without_secrets(result.stderr.strip())
        raise StackError(f"{doing} failed:\n{reason[-3000:]}")
    return result.stdout


def pip(
    *arguments: str | Path,
    lines: Sequence[str],
    doing: str,
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
    reads_project: bool = False,
) -> str:
    """`uv pip` on the lines of a lock, each from where it says."""
    bound = [line for line in lines if split_origin(line)[1]]
    variables = {**(variables or {}), **(WITHOUT_DEFAULT_INDEX if names_index("\n".join(lines)) else {})}
    with contextlib.ExitStack() as cleanup:
        if bound:
            scratch = cleanup.enter_context(scratch_folder())
            variables.update(write_project(bound, scratch))
            arguments = (*arguments, scratch / "pyproject.toml")
        stdin = "".join(f"{line}\n" for line in lines if line not in bound)
        command = ("pip", *arguments, "-")
        try:
            return uv(
                *command, stdin=stdin, doing=doing, variables=variables, folder=folder, reads_project=reads_project
            )
        except StackError as error:
            hints = [
                f"\n{name} is taken only from {address_of(origin.urls[0])}, which may need a login"
                for name, origin in origins_of(bound).items()
                if re.search(rf"\b{re.escape(name)}\b", str(error))
            ]
            raise StackError(f"{error}{''.join(hints)}") from error


def names_index(requirements: str) -> bool:
    return re.search(r"^\s*(--index-url|-i)\b", requirements, re.MULTILINE) is not None


@cache
def public_index() -> str:
    """The one that uv uses unless it is told of another. The user's own setting stands in for it."""
    command = [find_uv_bin(), "--quiet", "--no-config", "--no-cache", "pip", "compile", *RESOLVING, "-"]
    return subprocess.run(command, input="", capture_output=True, text=True, env={}).stdout.partition(" ")[2].strip()


def install(lock: str, *options: str | Path, doing: str) -> None:
    """Old sources call swig while they are built, without asking for it. Where that fails, they are given it."""
    if build_name := re.search(r"^torch==\S+\+(cpu|xpu|cu\d+|rocm[\d.]+)$", lock, re.MULTILINE):
        options = options if "/whl/" in lock else (*options, "--torch-backend", build_name[1])  # PyTorch's own index
    try:
        pip("sync", *options, lines=lock.splitlines(), doing=doing)
    except StackError as error:
        if "command 'swig' failed" not in str(error):
            raise
        pinned = re.search(r"^swig==\S+$", lock, re.MULTILINE)
        swig = pinned[0] if pinned else "swig"

        def build(folder: Path) -> None:
            uv("venv", "--no-project", "--python", BASE_PYTHON, folder, doing=doing)
            uv("pip", "install", "--python", folder / "bin" / "python", swig, doing=doing)

        tools = cached_folder("tools", content_key(BASE_PYTHON, swig), build) / "bin"
        path = os.pathsep.join([str(tools), os.environ.get("PATH", os.defpath)])
        pip("sync", *options, lines=lock.splitlines(), doing=doing, variables={"PATH": path})


def forget_addresses(site: Path) -> None:
    """An installed package notes where it came from: a local path, or a URL that may hold a token."""
    for origin in site.glob("*.dist-info/direct_url.json"):
        origin.unlink()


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

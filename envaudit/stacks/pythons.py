"""Finds the Python that a stack names: one that is installed, else one that uv can fetch."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from envaudit.core.errors import StackError
from envaudit.core.text import one_line
from envaudit.stacks.uv import BASE_PYTHON, uv

OWN_VERSION = "{}.{}".format(*sys.version_info)
_ASKING = "import sys; print('%d.%d' % sys.version_info[:2], getattr(sys, '_base_executable', sys.executable))"


def minor_of(version: str) -> str:
    return ".".join(version.split(".")[:2])


@cache
def installed_python(version: str) -> str | None:
    """Each candidate is asked, as a shim of pyenv's is there whether or not it leads anywhere."""
    if version == OWN_VERSION:
        return BASE_PYTHON
    for candidate in _candidates(version):
        try:
            said = subprocess.run([candidate, "-I", "-c", _ASKING], capture_output=True, text=True, timeout=60).stdout
        except (OSError, subprocess.TimeoutExpired):
            continue
        if said.startswith(f"{version} "):
            return os.path.realpath(said.partition(" ")[2].strip())
    return None


def _candidates(version: str) -> Iterator[Path]:
    yield from (Path(folder, f"python{version}") for folder in os.get_exec_path() if os.path.isabs(folder))
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from sorted(pyenv.glob(f"versions/{version}.*/bin/python"), reverse=True)


def python_of(version: str) -> str:
    """By its path. uv keeps what it fetches in its own folder."""
    if (found := installed_python(version)) is not None:
        return found
    doing = f"fetching Python {version}"
    try:
        uv("python", "install", "--no-bin", version, doing=doing)
        return os.path.realpath(uv("python", "find", "--no-project", "--managed-python", version, doing=doing).strip())
    except StackError as error:
        raise StackError(
            f"Python {version} is not installed, and uv cannot fetch it ({one_line(error, 200)}). "
            f"Put a python{version} on the PATH"
        ) from error


def named_python(requirements: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
    """The version of a `python==3.12` among them, and the others."""
    named = [text for text in requirements if re.match(r"python(?![\w.-])", text, re.IGNORECASE)]
    others = tuple(text for text in requirements if text not in named)
    match = re.fullmatch(r"python==?(3\.(?:9|[1-9]\d))(\.\*)?", named[0], re.IGNORECASE) if len(named) == 1 else None
    if named and match is None:
        raise StackError(f"name a stack's Python once, by a version from 3.9 up, as in python==3.12, not {named[-1]}")
    return match[1] if match else None, others

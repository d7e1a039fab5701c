"""Runs `uv pip` on the lines of a lock, so that each package comes from where its line says."""

import contextlib
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from envaudit.core.errors import StackError
from envaudit.stacks.cache import cached_folder, content_key, scratch_folder
from envaudit.stacks.origins import address_of, origins_of, split_origin, write_project
from envaudit.stacks.uv import BASE_PYTHON, uv

RESOLVING = ("--no-header", "--no-annotate", "--emit-index-url", "--emit-find-links", "--python", BASE_PYTHON)
WITHOUT_DEFAULT_INDEX = {"UV_DEFAULT_INDEX": "", "UV_INDEX_URL": ""}
"""uv would let these overrule the index that a stack names for itself."""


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
    variables = dict(variables or {})
    if names_index("\n".join(lines)):
        variables.update(WITHOUT_DEFAULT_INDEX)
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
    torch_build = re.search(r"^torch==\S+\+(cpu|xpu|cu\d+|rocm[\d.]+)$", lock, re.MULTILINE)
    if torch_build and "/whl/" not in lock:  # unless the lock names PyTorch's own index already
        options += ("--torch-backend", torch_build[1])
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

"""Runs `uv pip` on the lines of a lock. One may say where its package is from, so that no namesake is taken for it.

    engine==2.0  # index https://example.org/simple
    engine==2.0  # flat https://example.org/wheels/
    engine==2.0  # files https://example.org/engine-2.0-py3-none-any.whl ...

A requirements file cannot say this to uv, but the sources of a project can.
"""

import contextlib
import html
import json
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from envaudit.core.errors import StackError
from envaudit.stacks.cache import cached_folder, content_key, scratch_folder
from envaudit.stacks.uv import BASE_PYTHON, uv

INDEX, FLAT, FILES = "index", "flat", "files"
_LINE = re.compile(rf"(?P<requirement>[\w.-][^#]*?)  # (?P<kind>{INDEX}|{FLAT}|{FILES}) (?P<urls>.+)")
_NOT_FOR_PLATFORM = re.compile(
    r"([\w.-]+)(?:\{[^}]*\})?==[\w.!+-]+ (?:has no wheels with a matching|has no usable wheels)"
)
_BUILD_FAILED = re.compile(r"Failed to build `([\w.-]+)==[^`]*`.*?The build backend returned an error")
Spare = Callable[[str, str], bool]
"""Whether a stack can do without a package. It gets the name, and a clause that says why it cannot be had."""
T = TypeVar("T")
QUIET = ("--no-header", "--no-annotate", "--python", BASE_PYTHON)
RESOLVING = (*QUIET, "--emit-index-url", "--emit-find-links")
WITHOUT_DEFAULT_INDEX = {"UV_DEFAULT_INDEX": "", "UV_INDEX_URL": ""}
"""uv would let these overrule the index that a stack names for itself."""


@dataclass(frozen=True)
class Origin:
    kind: str
    urls: tuple[str, ...]

    def __str__(self) -> str:
        return f"  # {self.kind} {' '.join(self.urls)}"


def split_origin(line: str) -> tuple[str, Origin | None]:
    match = _LINE.fullmatch(line.rstrip("\n"))
    return (match["requirement"], Origin(match["kind"], tuple(match["urls"].split()))) if match else (line, None)


def name_of(line: str) -> str:
    """The package that a line starts with. `Requirement` refuses a lock's comments, and old forms that uv takes."""
    return canonicalize_name(re.split(r"[^\w.-]", line)[0])


def origins_of(lines: Iterable[str]) -> dict[str, Origin]:
    """By package."""
    return {name_of(line): origin for line in lines if (origin := split_origin(line)[1])}


def address_of(url: str) -> str:
    """What two spellings of one index have in common."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{unquote(parts.path).rstrip('/')}"


def write_project(lines: Iterable[str], folder: Path) -> dict[str, str]:
    """A `pyproject.toml` that needs these lines. Returns the variables that give uv the logins of its indexes."""
    requirements = []
    names: dict[Origin, str] = {}
    sources: dict[str, list[str]] = {}
    for line in lines:
        requirement, origin = split_origin(line)
        assert origin is not None
        requirements.append(requirement)
        names.setdefault(origin, f"origin{len(names)}")
        source = f'index = "{names[origin]}"'
        if marker := requirement.partition(";")[2].strip():
            source += f", marker = {json.dumps(marker)}"
        sources.setdefault(name_of(requirement), []).append(f"{{ {source} }}")
    text = ["[project]", 'name = "envaudit-lock"', 'version = "0"', f"dependencies = {json.dumps(requirements)}"]
    text += ["[tool.uv.sources]", *(f"{name} = [{', '.join(tables)}]" for name, tables in sources.items())]
    variables = {}
    for origin, name in names.items():
        parts = urlsplit(origin.urls[0])
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        if origin.kind == FILES:
            page = folder / f"{name}.html"
            page.write_text("".join(f'<a href="{html.escape(file)}"></a>\n' for file in origin.urls))
            url = page.as_uri()
        elif parts.username or parts.password:
            variables[f"UV_INDEX_{name.upper()}_USERNAME"] = unquote(parts.username or "")
            variables[f"UV_INDEX_{name.upper()}_PASSWORD"] = unquote(parts.password or "")
        text += ["[[tool.uv.index]]", f'name = "{name}"', f"url = {json.dumps(url)}", "explicit = true"]
        if origin.kind != INDEX:
            text.append('format = "flat"')
    (folder / "pyproject.toml").write_text("\n".join(text) + "\n")
    return variables


def pip(
    *arguments: str | Path, lines: Sequence[str], doing: str, variables: Mapping[str, str] | None = None, **place: Any
) -> str:
    """`uv pip` on the lines of a lock, each from where it says. `place` is `folder` and `reads_project` for `uv`."""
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
        try:
            return uv("pip", *arguments, "-", stdin=stdin, doing=doing, variables=variables, **place)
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


def install(lock: str, *options: str | Path, doing: str, spare: Spare = lambda name, reason: False) -> None:
    """A package that has neither a wheel for this platform nor sources is left out, if the stack can `spare` it."""
    reason = "which has no build for this platform and Python"
    _leaving_out(_NOT_FOR_PLATFORM, reason, lock, lambda kept: _install(kept, *options, doing=doing), spare)


def without_failed_builds(lock: str, make: Callable[[str], T], spare: Spare) -> T:
    """What `make` gives for the lock, less the packages whose sources do not build and that the stack can `spare`.

    That is another lock, with its own place in the cache. So each run tries them again, as a compiler may have come.
    """
    reason = "whose sources do not build here (to see why, give it alone as the --stack)"
    return _leaving_out(_BUILD_FAILED, reason, lock, make, spare)


def _leaving_out(complaint: re.Pattern[str], reason: str, lock: str, make: Callable[[str], T], spare: Spare) -> T:
    while True:
        try:
            return make(lock)
        except StackError as error:
            named = complaint.search(" ".join(str(error).split()))
            lines = lock.splitlines(keepends=True)
            kept = [line for line in lines if named is None or name_of(line) != name_of(named[1])]
            if named is None or kept == lines or not spare(name_of(named[1]), reason):
                raise
            lock = "".join(kept)


def _install(lock: str, *options: str | Path, doing: str) -> None:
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

"""Lines of a lock that say where their package comes from, so that no other of its name is taken for it.

    engine==2.0  # index https://example.org/simple
    engine==2.0  # flat https://example.org/wheels/
    engine==2.0  # files https://example.org/engine-2.0-py3-none-any.whl ...

A requirements file cannot say this to uv, but the sources of a project can.
"""

import html
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

INDEX, FLAT, FILES = "index", "flat", "files"
_LINE = re.compile(rf"(?P<requirement>[\w.-][^#]*?)  # (?P<kind>{INDEX}|{FLAT}|{FILES}) (?P<urls>.+)")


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

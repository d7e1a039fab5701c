"""What a project's `pyproject.toml` says about where its dependencies come from."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from packaging.utils import canonicalize_name

from envaudit.core.errors import StackError, UsageError
from envaudit.core.text import texts_in
from envaudit.stacks.origins import FLAT, INDEX, Origin, address_of
from envaudit.stacks.textfile import read_toml

PYPROJECT = "pyproject.toml"
Table = dict[str, Any]


@dataclass(frozen=True)
class Project:
    folder: Path

    @cached_property
    def tables(self) -> Table:
        return self._read(PYPROJECT)

    @cached_property
    def settings(self) -> Table:
        """uv's."""
        return {**self.tables.get("tool", {}).get("uv", {}), **self._read("uv.toml")}

    def _read(self, name: str) -> Table:
        try:
            return read_toml(self.folder / name) if (self.folder / name).is_file() else {}
        except UsageError as error:  # a commit with such a file is one that cannot be installed
            raise StackError(f"building {self.folder.name} failed: {error}") from error

    @cached_property
    def root(self) -> "Project":
        """That of its workspace, or else itself."""
        if "workspace" not in self.settings:
            above = next((Project(parent) for parent in self.folder.parents if (parent / PYPROJECT).is_file()), None)
            if above is not None and self.folder in above.members:
                return above
        return self

    @cached_property
    def members(self) -> list[Path]:
        workspace = self.settings.get("workspace", {})

        def matching(key: str) -> set[Path]:
            patterns = [os.path.normpath(pattern) for pattern in workspace.get(key, ())]
            return {path for pattern in patterns if pattern != "." for path in self.folder.glob(pattern)}

        return sorted(path for path in matching("members") - matching("exclude") if (path / PYPROJECT).is_file())

    @property
    def is_package(self) -> bool:
        """Else only its dependencies are installed."""
        is_bare_root = "workspace" in self.settings and not {"project", "build-system"} & set(self.tables)
        return bool(self.settings.get("package", not is_bare_root))

    def sources(self) -> Iterator[tuple[str, Table]]:
        """By package, with absolute paths. A member has those of its workspace, unless it gives its own."""
        owners = {canonicalize_name(name): (owner, name) for owner in (self.root, self) for name in owner._own_sources}
        for package, (owner, name) in owners.items():
            given = owner._own_sources[name]
            for source in given if isinstance(given, list) else [given]:
                if "path" in source:
                    source = {**source, "path": Path(os.path.normpath(owner.folder / source["path"]))}
                yield package, source

    @property
    def _own_sources(self) -> Table:
        return dict(self.settings.get("sources", {}))

    def indexes(self) -> list[Table]:
        """Each with an absolute `url`, which holds the credentials that uv's variables give for its name."""
        found = []
        for owner in dict.fromkeys((self, self.root)):
            settings = owner.settings
            given = [*settings.get("index", ()), *({"url": url} for url in settings.get("extra-index-url", ()))]
            given += [{"url": url, "format": "flat"} for url in settings.get("find-links", ())]
            given += owner.indexes_of_other_tools()
            if "index-url" in settings:
                given.append({"url": settings["index-url"], "default": True})
            for index in given:
                url = index.get("url", "")
                if "://" not in url:
                    url = Path(os.path.normpath(owner.folder / url)).as_uri()
                found.append({**index, "url": _with_login(url, index.get("name", ""))})
        return found

    def indexes_of_other_tools(self) -> list[Table]:
        """Poetry's and PDM's, which uv does not read."""
        tools = self.tables.get("tool", {})
        indexes = []
        for source in (*tools.get("poetry", {}).get("source", ()), *tools.get("pdm", {}).get("source", ())):
            if "url" in source and source.get("name", "").lower() != "pypi":
                kind = "flat" if source.get("type") == "find_links" else "simple"
                url = _with_login(os.path.expandvars(source["url"]), source.get("name", ""))
                indexes.append({"name": source.get("name", ""), "url": url, "format": kind})
        return indexes

    def origin_at(self, url: str) -> Origin | None:
        """The index of its own that has this address."""
        for index in self.indexes():
            if address_of(index["url"]) == address_of(url):
                return Origin(FLAT if index.get("format") == "flat" else INDEX, (index["url"],))
        return None

    def with_logins(self, line: str) -> str:
        """A lock leaves out the logins that the project gives for its hosts."""
        given = [index["url"] for index in self.indexes()] + list(texts_in([self.tables, self.root.tables]))
        for scheme, login, host in re.findall(r"(https?://)([^/\s]+@)([^/\s]+/)", " ".join(given)):
            line = line.replace(scheme + host, scheme + login + host)
        return line


def _with_login(url: str, index_name: str) -> str:
    prefix = "UV_INDEX_" + "".join(letter if letter.isalnum() else "_" for letter in index_name.upper())
    user, password = (quote(os.environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD"))
    parts = urlsplit(url)
    if not (user or password):
        return url
    return parts._replace(netloc=f"{user}:{password}@{parts.netloc.rpartition('@')[2]}").geturl()


def project_name(folder: Path) -> str | None:
    """Empty where only running its `setup.py` would tell, and None for a folder that only holds settings."""
    unnamed = "" if (folder / "setup.py").is_file() or (folder / "setup.cfg").is_file() else None
    try:
        tables = read_toml(folder / PYPROJECT)
    except UsageError:
        return unnamed
    about = tables.get("project") or tables.get("tool", {}).get("poetry", {})
    return canonicalize_name(str(about["name"])) if "name" in about else unnamed

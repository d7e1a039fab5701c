"""Says what a stack has installed: digests of the files, and where modules come from."""

from __future__ import annotations

import base64
import csv
import hashlib
import importlib.util
import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from envaudit.core.accesses import stamp_of
from envaudit.core.files import file_digests
from envaudit.core.target import Target
from envaudit.worker import importing
from envaudit.worker.job import Job, Phase
from envaudit.worker.process.watching import INSTALLED

_OF_A_BUILD = re.compile(r"\.(so|dylib|a|pth)\b|^__editable__")
"""Files that differ between two machines which install the same source."""
_NO_CODE = re.compile(r"^(\.\./|bin/)|\.dist-info/|\.pyc$")


@dataclass(frozen=True)
class Contents:
    sources: dict[str, str] = field(default_factory=dict)
    """For each package, a digest of the files that are the same on every machine."""
    builds: dict[str, str] = field(default_factory=dict)
    path: tuple[str, ...] = ()
    """The folders of the import path that hold neither installed packages nor the standard library."""


@dataclass(frozen=True)
class ContentsJob(Job[Contents]):
    """A version stays the same when a project is edited and installed again, so the files are digested."""

    is_editable: bool

    def run(self, phase: Phase[Contents]) -> None:
        sources, builds = {}, {}
        for site in reversed([Path(entry) for entry in sys.path if INSTALLED.search(entry) and os.path.isdir(entry)]):
            owned = {"envaudit"}
            for record in site.glob("*.dist-info/RECORD"):
                name = re.sub(r"[_.]+", "-", record.parent.name.partition("-")[0]).lower()
                files = dict(_files(record, self.is_editable))
                owned.update(file.partition("/")[0] for file in files)
                if name == "rl-envaudit":
                    continue
                built = {file: files.pop(file) for file in list(files) if _OF_A_BUILD.search(file)}
                if built:
                    builds[name] = _digest(built.items())
                    name += f" for {sys.platform} on {platform.machine()}"
                sources[name] = _digest(files.items())
            for path in site.iterdir():
                if path.name not in owned and (path.suffix == ".py" or (path / "__init__.py").is_file()):
                    paths = (file for file in (path, *path.rglob("*")) if "__pycache__" not in file.parts)
                    builds[path.name] = _digest((file.name, stamp_of(file)) for file in paths)
        standard = os.path.dirname(os.path.dirname(os.__file__))
        further = [entry for entry in sys.path if not (INSTALLED.search(entry) or entry.startswith(standard))]
        phase.report(Contents(dict(sorted(sources.items())), dict(sorted(builds.items())), tuple(further)))


@dataclass(frozen=True)
class Origin:
    folder: str | None
    """Where the module would be imported from."""
    installed: dict[str, str] | None
    """The digests of the files of the stack's own copy."""


@dataclass(frozen=True)
class Origins:
    by_module: dict[str, Origin] = field(default_factory=dict)


@dataclass(frozen=True)
class OriginsJob(Job[Origins]):
    modules: tuple[str, ...]
    targets: tuple[Target, ...]

    def run(self, phase: Phase[Origins]) -> None:
        places = {name: importing.installed_place(name) for name in self.modules}
        for target in self.targets:
            importing.reach(target)
        origins = {}
        for name, installed in places.items():
            used = importing.place_of(importlib.util.find_spec(name))
            origins[name] = Origin(str(used.parent) if used else None, file_digests(installed) if installed else None)
        phase.report(Origins(origins))


def _files(record: Path, is_editable: bool) -> Iterator[tuple[str, str]]:
    """Each file with its hash: the installer's, unless the file was touched since."""
    site, installed = str(record.parents[1]), record.stat().st_mtime_ns
    for row in csv.reader(record.read_text(encoding="utf-8", errors="replace").splitlines()):
        if len(row) > 1 and not _NO_CODE.search(row[0]):
            with suppress(OSError):
                if is_editable and os.stat(path := f"{site}/{row[0]}").st_mtime_ns > installed:
                    digest = hashlib.sha256(Path(path).read_bytes()).digest()
                    row[1] = "sha256=" + base64.urlsafe_b64encode(digest).decode().rstrip("=")
                yield row[0], row[1]


def _digest(files: Iterable[tuple[str, str]]) -> str:
    return hashlib.sha256(repr(sorted(files)).encode()).hexdigest()[:16]

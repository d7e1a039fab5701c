"""Digests what is installed, as a version stays the same when a project is edited and installed again."""

from __future__ import annotations

import base64
import csv
import hashlib
import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from envaudit.core.accesses import stamp_of
from envaudit.core.jobs import Job
from envaudit.worker.process.journal import Journal
from envaudit.worker.process.watching import INSTALLED

_OF_A_BUILD = re.compile(r"\.(so|dylib|a|pth)\b|^__editable__")
"""Files that differ between two machines which install the same source."""
_NO_CODE = re.compile(r"^(\.\./|bin/)|\.dist-info/|\.pyc$")


def run(job: Job, body: bytes, journal: Journal) -> None:
    sources, builds = {}, {}
    for site in reversed([Path(entry) for entry in sys.path if INSTALLED.search(entry) and os.path.isdir(entry)]):
        owned = {"envaudit"}
        for record in site.glob("*.dist-info/RECORD"):
            name = re.sub(r"[_.]+", "-", record.parent.name.partition("-")[0]).lower()
            files = dict(_files(record, job.arguments["is_editable"]))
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
    journal.report(sources=dict(sorted(sources.items())), builds=dict(sorted(builds.items())), path=further)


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

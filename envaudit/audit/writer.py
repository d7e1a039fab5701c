"""Writes an audit's folder."""

import contextlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from envaudit.audit.results import SCHEMA, Journal, Run
from envaudit.audit.rows import Row
from envaudit.core.errors import EnvauditError
from envaudit.core.files import record_pieces, writing
from envaudit.runs.claim import claim
from envaudit.runs.folder import AUDIT_FILES, JOURNAL, LOG, REPRODUCERS, REQUEST, RESULTS, SUFFIX, TRACES
from envaudit.runs.scrubbing import storable

_ROWS_A_SAVE = 100
"""`results.json` is written anew once it lacks one in so many of the rows, so a row's share of that is constant."""


class RunWriter:
    """Owns a run folder. Each row is on the disk when `put` returns."""

    rows: Journal

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.meta: dict[str, Any] = {}
        self._unsaved = 0
        self._cleanup = contextlib.ExitStack()
        self.claim = self._cleanup.enter_context(claim(folder, AUDIT_FILES))

    def require_room(self, slugs: Collection[str]) -> None:
        """Refuses now if a file that is not ours stands where one of these rows may put its own."""
        for folder, suffix in ((TRACES, SUFFIX), (REPRODUCERS, ".py")):
            self.claim.require(f"{folder}/{next(iter(slugs), '')}{suffix}")  # also if the folder is a file or a link
            for path in (self.folder / folder).glob(f"*{suffix}"):
                if path.stem in slugs or path.stem.rpartition("--")[0] in slugs:
                    self.claim.require(f"{folder}/{path.name}")

    def begin(self, meta: dict[str, Any], request: dict[str, Any], kept: Mapping[int, Row]) -> None:
        """Starts the run with the rows kept from an interrupted one. Any other earlier content is replaced."""
        log = self.claim.reserve(LOG)
        with writing(log):
            log.open("a" if kept else "w").close()
        if not kept:
            self.claim.remove(TRACES, REPRODUCERS)
        self.claim.reserve(JOURNAL)
        self.meta, self.rows = meta, Journal(self.folder, kept)
        self.save()
        self.claim.write(REQUEST, json.dumps({"schema": SCHEMA, "options": storable(request)}, indent=1) + "\n")

    def put(self, position: int, row: Row, files: Mapping[str, bytes]) -> bool:
        """Returns whether `results.json` was written."""
        for name, content in files.items():
            self.claim.write(name, content)
        self.rows.put(position, row)
        self._unsaved += 1
        if self._unsaved * _ROWS_A_SAVE >= len(self.rows):
            self.save()
        return not self._unsaved

    def save(self) -> None:
        head = {"schema": SCHEMA, "meta": self.meta}
        self.claim.write(RESULTS, record_pieces(head, "environments", self.rows.texts()))
        self._unsaved = 0

    def finish(self) -> None:
        self.save()
        self.rows.remove()

    @property
    def run(self) -> Run:
        return Run(self.folder, self.meta, self.rows)

    def close(self) -> None:
        with self._cleanup, contextlib.suppress(EnvauditError):  # the journal has them
            if self._unsaved:
                self.save()


def files_of(row: Row) -> list[str]:
    """Those that may belong to it, from the run's folder."""
    scripts = [Path(finding.reproducer).name for finding in row.findings if finding.reproducer]
    return [f"{TRACES}/{Path(row.slug).name}{SUFFIX}", *(f"{REPRODUCERS}/{name}" for name in scripts)]

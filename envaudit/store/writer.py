"""Writes an audit's folder."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envaudit.core.errors import StoreError
from envaudit.core.files import record_pieces, write_atomically
from envaudit.core.results import Row
from envaudit.store.journal import Journal
from envaudit.store.run import REPRODUCERS, REQUEST, RESULTS, SCHEMA, Run, claim_folder, load_run
from envaudit.store.traces import SUFFIX, TRACES

_ROWS_A_SAVE = 100
"""`results.json` is written anew once it lacks one in so many of the rows, so a row's share of that is constant."""


class RunWriter:
    """Owns a run folder. Each row is on the disk when `put` returns."""

    rows: Journal

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.meta: dict[str, Any] = {}
        self._unsaved = 0
        self._claim = claim_folder(folder)

    def begin(self, meta: dict[str, Any], request: dict[str, Any], kept: Mapping[int, Row]) -> None:
        """Starts the run with the rows kept from an interrupted one. Any other earlier content is replaced."""
        if not kept:
            self._claim.truncate(0)
            self._remove_earlier_files()
        self.meta, self.rows = meta, Journal(self.folder, kept)
        self.save()
        write_atomically(self.folder / REQUEST, json.dumps({"schema": SCHEMA, "options": request}, indent=1) + "\n")

    def _remove_earlier_files(self) -> None:
        """Only those that the earlier run names: other files there are the user's."""
        with contextlib.suppress(StoreError, OSError):
            for row in load_run(self.folder).rows:
                for name in files_of(row):
                    (self.folder / name).unlink(missing_ok=True)

    def put(self, position: int, row: Row, files: Mapping[str, bytes]) -> bool:
        """Returns whether `results.json` was written."""
        for name, content in files.items():
            write_atomically(self.folder / name, content)
        self.rows.put(position, row)
        self._unsaved += 1
        if self._unsaved * _ROWS_A_SAVE >= len(self.rows):
            self.save()
        return not self._unsaved

    def save(self) -> None:
        head = {"schema": SCHEMA, "meta": self.meta}
        write_atomically(self.folder / RESULTS, record_pieces(head, "environments", self.rows.texts()))
        self._unsaved = 0

    def finish(self) -> None:
        self.save()
        self.rows.remove()

    @property
    def run(self) -> Run:
        return Run(self.folder, self.meta, self.rows)

    def close(self) -> None:
        with self._claim, contextlib.suppress(StoreError):  # the journal has them
            if self._unsaved:
                self.save()


def files_of(row: Row) -> list[str]:
    """Those that may belong to it, from the run's folder."""
    scripts = [Path(finding.reproducer).name for finding in row.findings if finding.reproducer]
    return [f"{TRACES}/{Path(row.slug).name}{SUFFIX}", *(f"{REPRODUCERS}/{name}" for name in scripts)]

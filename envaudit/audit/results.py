"""A run as it is read from its folder, and the journal that holds the rows of an unfinished one."""

import json
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envaudit.audit.rows import Row, Verdict
from envaudit.core.codec import from_json, to_json
from envaudit.core.files import read_json, reading, record_line, write_atomically, writing
from envaudit.core.judgement import Judgement
from envaudit.runs.folder import JOURNAL, RESULTS

SCHEMA = 1


@dataclass(frozen=True)
class Run:
    folder: Path
    meta: dict[str, Any]
    rows: Sequence[Row]

    @property
    def failing(self) -> list[Row]:
        """The rows with a finding that is not waived, worst first."""
        return [row for row in self.with_findings if row.fails]

    @property
    def with_findings(self) -> list[Row]:
        """The failing rows first, each kind worst first."""
        return sorted((row for row in self.rows if row.findings), key=lambda row: (not row.fails, row.verdict.rank))

    @property
    def obstacles(self) -> list[str]:
        """Why the run cannot count as a pass, whatever it found."""
        reasons = [*self.meta["problems"], *(f"{row.id}: {row.not_run}" for row in self.rows if row.unjudged)]
        if not self.rows and self.meta.get("shard"):
            return [*reasons, "this shard has no environment"]
        if not reasons and all(row.verdict is Verdict.NOT_RUN for row in self.rows):
            return ["no environment could be run"]
        return reasons

    @property
    def judgement(self) -> Judgement:
        return Judgement.of(bool(self.failing), self.obstacles)


def load_run(folder: Path) -> Run:
    data = read_json(folder / RESULTS, SCHEMA)
    with reading(folder / RESULTS):
        rows = None if data["meta"].get("finished") else read_journal(folder)
        return Run(folder, data["meta"], (from_json(tuple[Row, ...], data["environments"])) if rows is None else rows)


def read_journal(folder: Path) -> tuple[Row, ...] | None:
    """A later line replaces an earlier one of its position. A last line that a kill has cut was never finished."""
    with reading(folder / JOURNAL):
        try:
            lines = (folder / JOURNAL).read_bytes().split(b"\n")[:-1]
        except FileNotFoundError:
            return None
        return tuple(from_json(Row, row) for _, row in sorted(dict(map(json.loads, lines)).items()))


class Journal(Sequence[Row]):
    """A line for each row, so adding one costs the same however many there are.

    It holds no row in memory, and can still be read after its file was removed.
    """

    def __init__(self, folder: Path, rows: Mapping[int, Row]) -> None:
        self._path = folder / JOURNAL
        self._places: dict[int, tuple[int, int]] = {}
        """The start and the length of each position's line."""
        self._size = 0
        write_atomically(self._path, self._placed(rows.items()))
        with writing(self._path):
            self._file = self._path.open("r+b", buffering=0)
        weakref.finalize(self, self._file.close)

    def _placed(self, rows: Iterable[tuple[int, Row]]) -> Iterator[bytes]:
        """A line counts once the next is asked for."""
        for position, row in rows:
            yield (line := f"[{position}, {record_line(to_json(row))}]\n".encode(errors="backslashreplace"))
            self._places[position], self._size = (self._size, len(line)), self._size + len(line)

    def put(self, position: int, row: Row) -> None:
        with writing(self._path):
            for line in self._placed([(position, row)]):
                written = 0
                while written < len(line):
                    written += os.pwrite(self._file.fileno(), line[written:], self._size + written)
                os.fsync(self._file.fileno())

    def at(self, position: int) -> Row:
        return from_json(Row, json.loads(self._text(position)))

    def _text(self, position: int) -> str:
        start, length = self._places[position]
        return os.pread(self._file.fileno(), length, start).decode().partition(" ")[2][:-2]

    @property
    def positions(self) -> list[int]:
        return sorted(self._places)

    def texts(self) -> Iterator[str]:
        return map(self._text, self.positions)

    def remove(self) -> None:
        with writing(self._path):
            self._path.unlink(missing_ok=True)

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Row]:
        return map(self.at, self.positions)

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index] if isinstance(index, slice) else self.at(self.positions[index])

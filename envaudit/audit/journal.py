"""The rows of an unfinished audit, a line each. Adding one costs the same however many there are."""

import json
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from envaudit.audit.rows import Row
from envaudit.core.codec import from_json, to_json
from envaudit.core.files import reading, record_line, write_atomically, writing
from envaudit.runs.folder.kinds import JOURNAL


def read_journal(folder: Path) -> tuple[Row, ...] | None:
    """A later line replaces an earlier one of its position. A last line that a kill has cut was never finished."""
    with reading(folder / JOURNAL):
        try:
            lines = (folder / JOURNAL).read_bytes().split(b"\n")[:-1]
        except FileNotFoundError:
            return None
        return tuple(from_json(Row, row) for _, row in sorted(dict(map(json.loads, lines)).items()))


class Journal(Sequence[Row]):
    """Holds no row in memory. It can still be read after its file was removed."""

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

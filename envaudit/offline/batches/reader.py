"""Reads RLlib's JSON lines or Parquet rows: in one pass, as an endless sampler, or mixed from several sources."""

from __future__ import annotations

import math
import os
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from envaudit.core.errors import DataError, UsageError
from envaudit.core.text import one_line
from envaudit.offline.batches.batch import Batch
from envaudit.offline.batches.files import MAX_LINE_BYTES, PARQUET, READ_ERRORS, Place, find_files, lines_of, streams_of
from envaudit.offline.batches.lines import MAX_UNPACKED_BYTES, from_line
from envaudit.offline.batches.parquet import batches_in

MOST_PROBLEMS = 100
"""That are listed, of lines and of columns each. Further ones are counted."""


@dataclass(frozen=True)
class Problem:
    file: str
    line: int
    reason: str
    column: str | None = None
    """The rest of the line was kept. With none, the line was skipped."""

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {self.column}"
        return one_line(f"{self.file}, line {self.line}{column}: {self.reason}")


class JsonReader:
    """Of a file, folder, glob, `file://` URI or zip, or of a list of them. Iterating over it is one pass."""

    def __init__(
        self,
        places: Place | Sequence[Place],
        seed: int = 0,
        shuffle_buffer: int = 0,
        max_unpacked_bytes: int = MAX_UNPACKED_BYTES,
    ) -> None:
        self.files = find_files([places] if isinstance(places, (str, os.PathLike)) else places)
        self.problems: list[Problem] = []
        self.skipped_lines = self.skipped_columns = 0
        self._most_bytes, self._noted_lines = max_unpacked_bytes, dict[str, int]()
        self._endless = self._sampled(random.Random(seed), shuffle_buffer)

    def __iter__(self) -> Iterator[Batch]:
        return self._read(self.files)

    def next(self) -> Batch:
        """Without end: pass after pass, each over the files in a new order, and through the shuffle buffer."""
        return next(self._endless, None) or next(self._read(self.files))  # one that has raised, raises again

    def _sampled(self, rng: random.Random, size: int) -> Iterator[Batch]:
        buffer: list[Batch] = []
        while True:
            for batch in self._read(rng.sample(self.files, len(self.files))):
                buffer.append(batch)
                if len(buffer) >= size:
                    yield buffer.pop(rng.randrange(len(buffer)))

    def _read(self, files: Iterable[Path]) -> Iterator[Batch]:
        is_empty, seen = True, set[tuple[Any, int]]()
        for batch in (batch for file in files for batch in self._batches(file, seen) if batch.count):
            is_empty = False
            yield batch
        if is_empty:
            why = f"; {self.problems[0]}" if self.problems else ": it is empty"
            raise DataError(f"no batch can be read from {self.files[0] if self.files else 'an empty list'}{why}")

    def _batches(self, file: Path, seen: set[tuple[Any, int]]) -> Iterator[Batch]:
        if file.suffix.lower() != PARQUET:
            yield from self._lines(file)
            return
        yield from batches_in(file, partial(self._note, str(file)), seen, self._most_bytes)
        self._noted_lines[str(file)] = sys.maxsize

    def _lines(self, file: Path) -> Iterator[Batch]:
        name, number = str(file), 0
        try:
            for name, stream in streams_of(file):
                for number, line in enumerate(lines_of(stream), 1):
                    batch, note = None, partial(self._note, name, number)
                    try:
                        if line is None:
                            raise DataError(f"it is longer than the limit of {MAX_LINE_BYTES >> 20} MB")
                        batch = None if not line or line.isspace() else from_line(line, note, self._most_bytes)
                    except DataError as error:
                        note(None, str(error))
                    self._noted_lines[name] = max(number, self._noted_lines.get(name, 0))
                    if batch is not None:
                        yield batch
        except READ_ERRORS as error:
            self._note(name, number + 1, None, f"the rest cannot be read: {getattr(error, 'strerror', None) or error}")
            self._noted_lines[name] = number + 1

    def _note(self, file: str, line: int, column: str | None, reason: str) -> None:
        if line > self._noted_lines.get(file, 0):  # else an earlier pass met it
            self.skipped_lines += column is None
            self.skipped_columns += column is not None
            if (self.skipped_lines if column is None else self.skipped_columns) <= MOST_PROBLEMS:
                self.problems.append(Problem(file, line, reason, column))


SAMPLER = "sampler"


class MixedInput:
    """Draws each batch from one of several sources, by weight.

    A source is what `JsonReader` takes, a callable that gives a batch, or "sampler" for the live environment.
    The weights are shares of batches, not of rows, and need not add up to 1.
    """

    def __init__(
        self,
        weights: Mapping[Any, float],
        sampler: Callable[[], Batch] | None = None,
        seed: int = 0,
        shuffle_buffer: int = 0,
    ) -> None:
        if not (all(0 <= weight < math.inf for weight in weights.values()) and any(weights.values())):
            raise UsageError("the weights of the inputs must be numbers from 0 up, and not all 0")
        self._rng, self._weights = random.Random(seed), list(weights.values())
        self._sources: list[Callable[[], Batch]] = []
        for source in weights:
            if source == SAMPLER:
                if sampler is None:
                    raise UsageError('the input "sampler" needs a live environment')
                source = sampler
            self._sources.append(source if callable(source) else JsonReader(source, seed, shuffle_buffer).next)

    def next(self) -> Batch:
        return self._rng.choices(self._sources, self._weights)[0]()

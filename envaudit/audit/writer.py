"""Writes an audit's folder: row by row as it runs, or from the folders of its shards."""

import json
import os
import weakref
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from envaudit.audit.options import Waiver, stale_waivers
from envaudit.audit.results import SCHEMA, Run, load_run, stored_options, trace_path
from envaudit.audit.rows import Row
from envaudit.core.codec import from_json, to_json
from envaudit.core.errors import EnvauditError
from envaudit.core.files import reading, record_line, record_pieces, write_atomically, writing
from envaudit.runs.claim import Claim, claim
from envaudit.runs.conditions.checking import stack_terms
from envaudit.runs.folder import AUDIT_FILES, JOURNAL, REPRODUCERS, REQUEST, RESULTS, SUFFIX, TRACES
from envaudit.runs.progress import Progress
from envaudit.runs.scrubbing import storable
from envaudit.runs.shards import gathered, in_order, join_logs, joined_meta

_ROWS_A_SAVE = 100
"""`results.json` is written anew once it lacks one in so many of the rows, so a row's share of that is constant."""


class Listener(Progress):
    """Hears of an audit's rows as well."""

    def advance(self, row: Row) -> None:
        """A row of the current pass is done, and on disk."""

    def found(self, row: Row) -> None:
        """A row has its first finding, which is on disk. Its diagnosis is about to start."""
        self.say(f"{row.id}  {row.verdict.value}; looking for the cause")

    def stored(self, row: Row) -> None:
        """The run has this row, in place of any earlier one of its target."""

    def saved(self, run: Run) -> None:
        """`results.json` has changed."""

    def finished(self, run: Run) -> None:
        """The run is complete."""


class _Journal(Sequence[Row]):
    """A line for each row, so adding one costs the same however many there are.

    It holds no row in memory, and can still be read after its file was removed.
    """

    def __init__(self, folder: Path, rows: Mapping[int, Row]) -> None:
        self.path = folder / JOURNAL
        self._places: dict[int, tuple[int, int]] = {}
        """The start and the length of each position's line."""
        self._size = 0
        write_atomically(self.path, self._placed(rows.items()))
        with writing(self.path):
            self._file = self.path.open("r+b", buffering=0)
        weakref.finalize(self, self._file.close)

    def _placed(self, rows: Iterable[tuple[int, Row]]) -> Iterator[bytes]:
        """A line counts once the next is asked for."""
        for position, row in rows:
            yield (line := f"[{position}, {record_line(to_json(row))}]\n".encode(errors="backslashreplace"))
            self._places[position], self._size = (self._size, len(line)), self._size + len(line)

    def put(self, position: int, row: Row) -> None:
        with writing(self.path):
            for line in self._placed([(position, row)]):
                written = 0
                while written < len(line):
                    written += os.pwrite(self._file.fileno(), line[written:], self._size + written)
                os.fsync(self._file.fileno())

    def at(self, position: int) -> Row:
        return from_json(Row, json.loads(self.text_at(position)))

    def text_at(self, position: int) -> str:
        start, length = self._places[position]
        return os.pread(self._file.fileno(), length, start).decode().partition(" ")[2][:-2]

    @property
    def positions(self) -> list[int]:
        return sorted(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Row]:
        return map(self.at, self.positions)

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index] if isinstance(index, slice) else self.at(self.positions[index])


class RunWriter:
    """Each row is on the disk when `put` returns, and the listener has heard of it."""

    meta: dict[str, Any]
    rows: _Journal

    def __init__(self, held: Claim, listener: Listener) -> None:
        self._claim, self.listener = held, listener
        self._unsaved = 0

    def require_room(self, slugs: Collection[str]) -> None:
        """Refuses now if a file that is not ours stands where one of these rows may put its own."""
        for folder, suffix in ((TRACES, SUFFIX), (REPRODUCERS, ".py")):
            self._claim.require(f"{folder}/{next(iter(slugs), '')}{suffix}")  # also if the folder is a file or a link
            for path in (self._claim.folder / folder).glob(f"*{suffix}"):
                if path.stem in slugs or path.stem.rpartition("--")[0] in slugs:
                    self._claim.require(f"{folder}/{path.name}")

    def begin(self, meta: dict[str, Any], request: dict[str, Any], kept: Mapping[int, Row]) -> None:
        """Starts the run with the rows kept from an interrupted one. Any other earlier content is replaced."""
        if not kept:
            self._claim.remove(TRACES, REPRODUCERS)
        self._claim.reserve(JOURNAL)
        self.meta, self.rows = meta, _Journal(self._claim.folder, kept)
        self.save()
        self._claim.write(REQUEST, json.dumps({"schema": SCHEMA, "options": storable(request)}, indent=1) + "\n")
        for row in self.rows:
            self.listener.stored(row)
        self.listener.saved(self.run)

    def put(self, position: int, row: Row, files: Mapping[str, bytes], must_save: bool = False) -> None:
        for name, content in files.items():
            self._claim.write(name, content)
        self.rows.put(position, row)
        self._unsaved += 1
        self.listener.stored(row)
        if must_save or self._unsaved * _ROWS_A_SAVE >= len(self.rows):
            self.save()
            self.listener.saved(self.run)

    def save(self) -> None:
        head = {"schema": SCHEMA, "meta": self.meta}
        self._claim.write(RESULTS, record_pieces(head, "environments", map(self.rows.text_at, self.rows.positions)))
        self._unsaved = 0

    def finish(self) -> Run:
        self.save()
        with writing(self.rows.path):
            self.rows.path.unlink(missing_ok=True)
        self.listener.finished(self.run)
        return self.run

    @property
    def run(self) -> Run:
        return Run(self._claim.folder, self.meta, self.rows)

    def close(self) -> None:
        if self._unsaved:
            with suppress(EnvauditError):  # the journal has them
                self.save()


def merge_audits(folders: Sequence[Path], out: Path, listener: Listener) -> Run:
    """Joins shards into the folder that the audit would have left without them."""

    def conditions(run: Run) -> dict[str, Any]:
        waivers = stored_options(run.folder).get("waivers", [])
        return {
            **run.meta["protocol"],
            **stack_terms(run.meta["stacks"]),
            "waivers": waivers,
            "fail_on": run.meta.get("fail_on", []),
        }

    runs = in_order(list(map(load_run, folders)), conditions, lambda run: bool(run.meta["finished"]))
    rows = gathered(runs, [run.rows for run in runs])
    request: dict[str, Any] = {**stored_options(runs[0].folder), "shard": None}
    meta, seconds = joined_meta(runs), Counter[str]()
    for run in runs:
        seconds.update(run.meta["cpu_seconds"])
    problems = dict.fromkeys(problem for run in runs for problem in run.meta["problems"])
    meta.update(cpu_seconds=dict(seconds), problems=list(problems))
    with claim(out, AUDIT_FILES) as held, closing(RunWriter(held, listener)) as writer:
        writer.require_room({row.slug for _, row in rows})
        writer.begin({**meta, "finished": None}, request, {})
        for position, (index, row) in enumerate(rows):
            folder = runs[index].folder
            names = [trace_path(row.slug), *(f"{REPRODUCERS}/{Path(script).name}" for script in row.reproducers)]
            with reading(folder):
                files = {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}
            writer.put(position, row, files)
        join_logs([run.folder for run in runs], held)
        waivers = list(map(Waiver.of, request.get("waivers", ())))
        writer.meta = {**meta, "stale_waivers": stale_waivers(waivers, writer.rows)}
        return writer.finish()

"""A run and its folder."""

import contextlib
import fcntl
import itertools
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from envaudit.core.errors import StoreError, UsageError
from envaudit.core.files import read_json, reading, write_atomically, writing
from envaudit.core.results import Row, Verdict
from envaudit.core.text import now, one_line
from envaudit.store.traces import SUFFIX, TRACES

SCHEMA = 1
RESULTS, REQUEST, LOG = "results.json", "request.json", "run-log.txt"
REPRODUCERS = "reproducers"
RUNS = Path("results", "runs")
_KINDS = {RESULTS: "an audit", "comparison.json": "a comparison", "experiment.json": "an experiment"}


@dataclass(frozen=True)
class Run:
    folder: Path
    meta: dict[str, Any]
    rows: tuple[Row, ...]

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
        if not reasons and all(row.verdict is Verdict.NOT_RUN for row in self.rows):
            return ["no environment could be run"]
        return reasons


def load_run(folder: Path) -> Run:
    data = read_json(folder / RESULTS, SCHEMA)
    with reading(folder / RESULTS):
        return Run(folder, data["meta"], tuple(map(Row.from_json, data["environments"])))


def new_run_folder() -> Path:
    stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
    with writing(RUNS):
        RUNS.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = RUNS / (stamp if number == 1 else f"{stamp}-{number}")
            try:
                folder.mkdir()
                break
            except FileExistsError:
                continue
    return folder


@contextlib.contextmanager
def run_folder(out: str | Path | None) -> Iterator[Path]:
    """`out`, or a new one. If the work fails before it has written a result, a folder that we made goes again."""
    is_new = out is None or not Path(out).expanduser().exists()
    folder = new_run_folder() if out is None else Path(out).expanduser()
    try:
        yield folder
    except BaseException:
        with contextlib.suppress(OSError):
            if is_new and {path.name for path in folder.iterdir()} <= {LOG}:
                (folder / LOG).unlink(missing_ok=True)
                folder.rmdir()
        raise


def require_no_other(folder: Path, own: str) -> None:
    """Results of different kinds share the names of their reports, so each needs a folder of its own."""
    for name, kind in _KINDS.items():
        if name != own and (folder / name).exists():
            raise UsageError(f"{folder} holds {kind}, whose reports would be overwritten; give a different --out")


def latest_run_folder() -> Path | None:
    return max((path.parent for path in RUNS.glob(f"*/{REQUEST}")), default=None)


class RunLog:
    """A line for each phase. Lines wait in memory until the run has a folder."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: list[str] = []
        self._path: Path | None = None

    def write(self, *columns: str) -> None:
        with self._lock:
            self._waiting.append("\t".join((now(), *map(one_line, columns))) + "\n")
            if self._path is not None:
                with writing(self._path), self._path.open("a", encoding="utf-8") as file:
                    file.writelines(self._waiting)
                self._waiting.clear()

    def keep_in(self, folder: Path) -> None:
        self._path = folder / LOG


def claim_folder(folder: Path) -> TextIO:
    """Keeps other runs out of the folder until the returned file, its log, is closed."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        claim = (folder / LOG).open("a")
    try:
        fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        claim.close()
        raise StoreError(f"another run is writing to {folder}; give a different --out") from error
    return claim


class RunWriter:
    """Owns a run folder, and keeps `results.json` whole and current after each row."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.meta: dict[str, Any] = {}
        self._rows: dict[int, tuple[Row, str]] = {}
        self._claim = claim_folder(folder)

    def begin(self, meta: dict[str, Any], request: dict[str, Any], kept: dict[int, Row]) -> None:
        """Starts the run with the rows kept from an interrupted one. Any other earlier content is replaced."""
        self.meta = meta
        self._rows = {position: (row, _row_text(row)) for position, row in kept.items()}
        if not kept:
            self._claim.truncate(0)
            self._remove_earlier_files()
        self.save()
        write_atomically(self.folder / REQUEST, json.dumps({"schema": SCHEMA, "options": request}, indent=1) + "\n")

    def _remove_earlier_files(self) -> None:
        """Only those that the earlier run names: other files there are the user's."""
        with contextlib.suppress(StoreError, OSError):
            rows = load_run(self.folder).rows
            for path in (self.folder / TRACES).glob(f"*{SUFFIX}"):
                if any(path.name == row.slug + SUFFIX for row in rows):
                    path.unlink()
            named = {finding.reproducer for row in rows for finding in row.findings}
            for path in (self.folder / REPRODUCERS).glob("*.py"):
                if f"{REPRODUCERS}/{path.name}" in named:
                    path.unlink()

    def put(self, position: int, row: Row) -> None:
        self._rows[position] = (row, _row_text(row))
        self.save()

    def save(self) -> None:
        rows = ",\n".join(text for _, (_, text) in sorted(self._rows.items()))
        meta = json.dumps(self.meta, indent=1, ensure_ascii=False, allow_nan=False)
        write_atomically(
            self.folder / RESULTS, f'{{"schema": {SCHEMA},\n"meta": {meta},\n"environments": [\n{rows}\n]}}\n'
        )

    @property
    def run(self) -> Run:
        return Run(self.folder, self.meta, tuple(row for _, (row, _) in sorted(self._rows.items())))

    def close(self) -> None:
        self._claim.close()


def _row_text(row: Row) -> str:
    return json.dumps(row.to_json(), indent=1, ensure_ascii=False, allow_nan=False)

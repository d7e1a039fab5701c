"""A run and its folder."""

import itertools
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from envaudit.core.files import read_json, reading, writing
from envaudit.core.judgement import Judgement
from envaudit.core.results import Row, Verdict
from envaudit.core.text import now, one_line
from envaudit.store.journal import read_journal

SCHEMA = 1
RESULTS, REQUEST, LOG = "results.json", "request.json", "run-log.txt"
REPRODUCERS = "reproducers"
RUNS = Path("results", "runs")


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
        return Run(folder, data["meta"], tuple(map(Row.from_json, data["environments"])) if rows is None else rows)


def new_run_folder() -> Path:
    stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
    with writing(RUNS):
        RUNS.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = RUNS / (stamp if number == 1 else f"{stamp}-{number}")
            try:
                folder.mkdir(parents=True)
                break
            except FileExistsError:
                continue
    return folder


def latest_run_folder() -> Path | None:
    return max((path.parent for path in RUNS.glob(f"*/{REQUEST}")), default=None)


class RunLog:
    """A line for each phase. Lines wait in memory until the run has a folder."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: list[str] = []
        self._path: Path | None = None

    def write(self, *columns: str) -> None:
        self.extend(["\t".join((now(), *map(one_line, columns))) + "\n"])

    def extend(self, lines: Iterable[str]) -> None:
        with self._lock:
            self._waiting += lines
            if self._path is not None:
                with writing(self._path), self._path.open("a", encoding="utf-8") as file:
                    file.writelines(self._waiting)
                self._waiting.clear()

    def take(self) -> list[str]:
        """The waiting lines, for a log on another machine."""
        with self._lock:
            lines, self._waiting = self._waiting, []
        return lines

    def keep_in(self, folder: Path) -> None:
        self._path = folder / LOG

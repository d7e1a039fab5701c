"""Where a run's folder lies, and the log that it keeps of each phase."""

import itertools
import threading
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from envaudit.core.files import writing
from envaudit.core.text import now, one_line

RESULTS, REQUEST, LOG = "results.json", "request.json", "run-log.txt"
REPRODUCERS = "reproducers"
RUNS = Path("results", "runs")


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


TRACES, SUFFIX = "traces", ".trace"


JOURNAL = "journal.jsonl"

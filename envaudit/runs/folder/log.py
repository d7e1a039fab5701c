"""The log that a run keeps of each phase."""

import threading
from collections.abc import Iterable
from pathlib import Path

from envaudit.core.files import writing
from envaudit.core.text import now, one_line
from envaudit.runs.folder.kinds import LOG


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

"""How a run tells what it does: its progress to the user, and each phase to its log."""

import threading
from collections.abc import Iterable
from pathlib import Path

from envaudit.core.files import writing
from envaudit.core.text import now, one_line
from envaudit.runs.folder import LOG


class Progress:
    """This one does nothing with what it hears."""

    def say(self, line: str) -> None:
        """Something that the user should know."""

    def begin(self, stage: str, total: int) -> None:
        """A pass over `total` environments starts. Nothing may be drawn in the background of the stage `perf`."""

    def tick(self, title: str, news: str, is_notable: bool = False) -> None:
        """An environment of the current pass is done."""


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

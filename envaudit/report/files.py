"""Keeps the files that are derived from a run current in its folder."""

from pathlib import Path

from envaudit.audit.runner import Listener
from envaudit.core.files import write_atomically, writing
from envaudit.core.results import Row
from envaudit.report.junit import JUNIT, junit_of
from envaudit.report.markdown import MARKDOWN, markdown_of
from envaudit.report.table import CSV, Table
from envaudit.store.run import Run


class ReportFiles(Listener):
    def __init__(self) -> None:
        self._table = Table()

    def stored(self, row: Row) -> None:
        self._table.put(row)

    def saved(self, run: Run) -> None:
        write_atomically(run.folder / CSV, self._table.lines())
        remove_reports(run.folder)

    def finished(self, run: Run) -> None:
        write_atomically(run.folder / CSV, self._table.lines())
        write_atomically(run.folder / JUNIT, junit_of(run))
        write_atomically(run.folder / MARKDOWN, markdown_of(run))


def remove_reports(folder: Path) -> None:
    """An earlier run's must not pass for those of an unfinished one."""
    for name in (JUNIT, MARKDOWN):
        with writing(folder / name):
            (folder / name).unlink(missing_ok=True)

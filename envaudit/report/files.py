"""Keeps the files that are derived from a run current in its folder."""

from envaudit.audit.runner import Listener
from envaudit.report.junit import JUNIT, junit_of
from envaudit.report.markdown import MARKDOWN, markdown_of
from envaudit.report.table import CSV, Table
from envaudit.store.files import write_atomically, writing
from envaudit.store.run import Run


class ReportFiles(Listener):
    def __init__(self) -> None:
        self._table = Table()

    def saved(self, run: Run) -> None:
        write_atomically(run.folder / CSV, self._table.render(run.rows))
        for name in (JUNIT, MARKDOWN):  # an earlier run's must not pass for that of an unfinished one
            with writing(run.folder / name):
                (run.folder / name).unlink(missing_ok=True)

    def finished(self, run: Run) -> None:
        write_atomically(run.folder / JUNIT, junit_of(run))
        write_atomically(run.folder / MARKDOWN, markdown_of(run))

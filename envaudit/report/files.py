"""Keeps the files that are derived from a run current in its folder."""

from envaudit.report.table import CSV, Table
from envaudit.store.files import write_atomically
from envaudit.store.run import Run


class ReportFiles:
    def __init__(self) -> None:
        self._table = Table()

    def write(self, run: Run) -> None:
        write_atomically(run.folder / CSV, self._table.render(run.rows))

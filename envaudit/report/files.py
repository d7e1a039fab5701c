"""Keeps the files that are derived from a run current in its folder."""

from envaudit.audit.runner import Listener
from envaudit.core.results import Row
from envaudit.report.junit import junit_of
from envaudit.report.markdown import markdown_of
from envaudit.report.table import Table
from envaudit.store.claim import Kind, claim
from envaudit.store.kinds import AUDIT_FILES, CSV, JUNIT, MARKDOWN
from envaudit.store.run import Run

_REPORTS = Kind(AUDIT_FILES.command)


class ReportFiles(Listener):
    def __init__(self) -> None:
        self._table = Table()

    def stored(self, row: Row) -> None:
        self._table.put(row)

    def saved(self, run: Run) -> None:
        with claim(run.folder, _REPORTS) as held:
            held.write(CSV, self._table.lines())
            held.remove(JUNIT, MARKDOWN)  # an earlier run's must not pass for those of an unfinished one

    def finished(self, run: Run) -> None:
        with claim(run.folder, _REPORTS) as held:
            held.write(CSV, self._table.lines())
            held.write(JUNIT, junit_of(run))
            held.write(MARKDOWN, markdown_of(run))

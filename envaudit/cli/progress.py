"""Shows a run's progress on standard error: a bar on a terminal, plain lines otherwise."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from envaudit.audit.report import describe_speed, title
from envaudit.audit.report_files import ReportFiles
from envaudit.audit.results import Run
from envaudit.audit.rows import Row
from envaudit.cli.output import say
from envaudit.core.secrets import scrubbed
from envaudit.runs.progress import Progress as BaseProgress

if TYPE_CHECKING:
    from rich.progress import Progress


class Bar(BaseProgress):
    def __init__(self) -> None:
        super().__init__()
        sys.stdout = sys.stderr  # what a library prints from now on, as Ray does of a lost node, spoils no JSON
        self._bar: Progress | None = None
        self._stage, self._done, self._total = "", 0, 0

    def say(self, line: str) -> None:
        if self._bar is None:
            say(line)
        else:
            self._bar.console.print(scrubbed(line), markup=False, highlight=False, emoji=False, soft_wrap=True)

    def begin(self, stage: str, total: int) -> None:
        self.close()
        self._stage, self._done, self._total = stage, 0, total
        if total and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

            latest = TextColumn("{task.description}", markup=False)
            columns = (TextColumn(stage), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), latest)
            # While timing, the bar is drawn only between samples.
            self._bar = Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=stage != "perf")
            self._bar.add_task("", total=total)
            self._bar.start()

    def tick(self, title: str, news: str, is_notable: bool = False) -> None:
        self._done += 1
        if self._bar is None:
            self.say(f"[{self._stage} {self._done}/{self._total}] {title}  {news}")
            return
        if is_notable:
            self.say(f"{title}  {news}")
        self._bar.update(self._bar.task_ids[0], completed=self._done, description=scrubbed(title), refresh=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


class ProgressListener(Bar, ReportFiles):
    folder: Path | None = None

    def advance(self, row: Row) -> None:
        is_timing = self._stage == "perf"
        self.tick(title(row), describe_speed(row) if is_timing else row.verdict.value, row.fails and not is_timing)

    def saved(self, run: Run) -> None:
        self.folder = run.folder
        super().saved(run)

"""Prints results, and shows progress on standard error: a bar on a terminal, plain lines otherwise.

A reader that has gone away, as `head` does, changes neither the run nor its exit status.
"""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import typer

from envaudit.core.secrets import scrubbed
from envaudit.runs.progress import Progress as BaseProgress
from envaudit.runs.scrubbing import scrubbed_json

if TYPE_CHECKING:
    from rich.progress import Progress


def show(text: str | bytes) -> None:
    """The result, on standard output. Bytes are the user's own, and go as they are."""
    _echo(scrubbed(text) if isinstance(text, str) else text, sys.__stdout__ or sys.stdout)


def show_json(result: str | Mapping[str, Any]) -> None:
    text = result.strip() if isinstance(result, str) else json.dumps(result, indent=1, allow_nan=False)
    show(scrubbed_json(text).encode(errors="backslashreplace"))


def say(line: str) -> None:
    """Progress and errors, on standard error."""
    _echo(scrubbed(line), sys.stderr)


def printable(path: Path) -> Path:
    """The same place, without the home folder in its name: a program, or a quoted word of a shell, expands no `~`."""
    return path if scrubbed(str(path)) == str(path) else Path(os.path.relpath(path))


def _echo(text: str | bytes, stream: TextIO) -> None:
    try:
        typer.echo(text, stream)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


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

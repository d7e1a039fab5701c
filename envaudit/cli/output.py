"""Prints. A reader that has gone away, as `head` does, changes neither the run nor its exit status."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import typer

from envaudit.core.errors import EnvauditError


def show(text: str | bytes) -> None:
    """The result, on standard output."""
    _echo(text, err=False)


def say(line: str) -> None:
    """Progress and errors, on standard error."""
    _echo(line, err=True)


def _echo(text: str | bytes, err: bool) -> None:
    try:
        typer.echo(text, err=err)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())


def exit_status(fails: bool, obstacles: Sequence[str], settings: dict[str, Any]) -> int:
    """A finding comes before what could not be judged."""
    if fails and not settings.get("exit_zero"):
        return 1
    if obstacles:
        raise EnvauditError("could not judge: " + "\n".join(obstacles[:5]))
    return 0

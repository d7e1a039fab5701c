"""Prints. A reader that has gone away, as `head` does, changes neither the run nor its exit status."""

import os
import sys
from collections.abc import Sequence
from typing import Any, TextIO

import typer

from envaudit.core.judgement import Judgement


def show(text: str | bytes) -> None:
    """The result, on standard output."""
    _echo(text, sys.__stdout__ or sys.stdout)


def say(line: str) -> None:
    """Progress and errors, on standard error."""
    _echo(line, sys.stderr)


def reserve_stdout() -> None:
    """What a library prints from now on, as Ray does of a lost node, goes to standard error and spoils no JSON."""
    sys.stdout = sys.stderr


def _echo(text: str | bytes, stream: TextIO) -> None:
    try:
        typer.echo(text, stream)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def exit_status(fails: bool, obstacles: Sequence[str], settings: dict[str, Any]) -> int:
    """`--exit-zero` excuses findings, and never what could not be judged."""
    if obstacles:
        say(f"envaudit: {Judgement.UNJUDGED.value}: " + "\n".join(obstacles[:5]))
    return Judgement.of(fails and not settings.get("exit_zero"), obstacles).exit_status

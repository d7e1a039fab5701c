"""Prints. A reader that has gone away, as `head` does, changes neither the run nor its exit status."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TextIO

import typer

from envaudit.core.secrets import scrubbed
from envaudit.runs.scrubbing import scrubbed_json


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

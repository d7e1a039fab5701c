"""Runs a user's command with the stack's interpreter."""

from __future__ import annotations

import os
import select
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from envaudit.core.jobs import Ending, Failure, Status
from envaudit.core.secrets import without_secrets
from envaudit.core.text import clean, filled
from envaudit.hooks import without
from envaudit.worker.failures import Unusable
from envaudit.worker.process.journal import Journal

OUTPUT = "output.txt"
_MOST_HELD_BYTES = 1 << 20


def run_command(
    words: Sequence[str],
    values: Mapping[str, str],
    paths: Sequence[str],
    folder: Path,
    journal: Journal,
    hidden: Sequence[Sequence[str]] = (),
) -> None:
    """Each of `values` stands for its `{name}` in the words, and is the variable ENVAUDIT_NAME. No shell is used.

    The output is stored without secrets, and with a stand-in for each text in `hidden`.
    """
    command = [filled(word, values) for word in words]
    if command[0] in ("python", "python3"):
        command[0] = sys.executable
    variables = {**os.environ, **{f"ENVAUDIT_{name.upper()}": value for name, value in values.items()}}
    variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), variables.get("PATH", os.defpath)])
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [*paths, variables.get("PYTHONPATH")]))
    with (folder / OUTPUT).open("w+b") as output:
        try:
            process = subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        except OSError as error:
            raise Unusable(f"the command {command[0]} cannot be started: {error.strerror}") from error
        for lines in _output_of(process):
            text = without_secrets(without(hidden, lines.decode(errors="surrogateescape")))
            output.write(text.encode(errors="surrogateescape"))
            output.flush()
        status = process.wait()
        output.seek(max(0, output.seek(0, os.SEEK_END) - 2000))
        last = output.read().decode(errors="replace").strip().rpartition("\n")[2]
    if status:
        journal.report_status(Status(failure=Failure(Ending.DIED, clean(f"the command exited with {status}: {last}"))))


def _output_of(process: subprocess.Popen[bytes]) -> Iterator[bytes]:
    """In whole lines, so that no secret is cut in two. A child that outlives the command is not waited for."""
    assert process.stdout is not None
    held, has_ended = b"", False
    while not has_ended:
        has_ended = process.poll() is not None
        if select.select([process.stdout], [], [], 0 if has_ended else 0.1)[0]:
            chunk = os.read(process.stdout.fileno(), _MOST_HELD_BYTES)
            held, has_ended = held + chunk, has_ended or not chunk
        end = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
        if has_ended or len(held) > _MOST_HELD_BYTES:
            end = len(held)
        yield held[:end]
        held = held[end:]

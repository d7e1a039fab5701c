"""The `envaudit` command. Commands import their work late, so that `--help` answers at once."""

import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from envaudit.cli.config import load_config
from envaudit.cli.output import say
from envaudit.cli.parsing import parse
from envaudit.cli.request import flags_of, request_of
from envaudit.core.errors import EnvauditError
from envaudit.core.judgement import Judgement


def run(words: Sequence[str]) -> int:
    command, parameters = parse(words)
    given = flags_of(command, parameters)  # first, so that a flag's secret takes the place of the file's
    request = request_of(command, given, load_config(Path.cwd()))
    names = [argument.name for argument in command.arguments if argument.name not in ("target", "command")]
    handler = pkgutil.resolve_name(f"envaudit.cli.{command.handler}")
    status: int = handler(request, **{name: parameters[name] for name in names})
    return status


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(run(sys.argv[1:]))
    except _Interrupted:
        sys.exit(130)
    except EnvauditError as error:
        say(f"envaudit: {error}")
        sys.exit(Judgement.UNJUDGED.exit_status)
    except Exception as error:
        if os.environ.get("ENVAUDIT_DEBUG"):
            raise
        say(f"envaudit: {type(error).__name__}: {error} (ENVAUDIT_DEBUG=1 shows where)")
        sys.exit(Judgement.UNJUDGED.exit_status)


class _Interrupted(BaseException):
    """Raised for Ctrl-C and for SIGTERM alike."""


def _interrupt(number: int, frame: object) -> None:
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.SIG_DFL)  # a second one ends us at once; workers notice, and end too
    raise _Interrupted

"""The `envaudit` command, with a parser that is made from the table of commands.

Commands import their work late, so that `--help` answers at once.
"""

import contextlib
import gc
import inspect
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from envaudit import __version__
from envaudit.cli.output import say, show
from envaudit.commands import COMMANDS, GROUPS, Argument, Command
from envaudit.core.errors import EnvauditError
from envaudit.core.judgement import Judgement
from envaudit.runs.declaring import Option

Call = tuple[Command, dict[str, Any]]
"""A command, and the arguments and flags that it was given."""
_YOUNG_OBJECTS = 20_000
"""Between two collections. Imports and trajectories make many small objects, and hardly any garbage with cycles."""


def run(words: Sequence[str]) -> int:
    command, parameters = parse(words)
    from envaudit.cli.request import flags_of, load_config, request_of

    given = flags_of(command, parameters)  # first, so that a flag's secret takes the place of the file's
    request = request_of(command, given, load_config(Path.cwd()))
    names = [argument.name for argument in command.arguments if argument.name not in ("target", "command")]
    handler = pkgutil.resolve_name(f"envaudit.cli.{command.handler}")
    status: int = handler(request, **{name: parameters[name] for name in names})
    return status


def main() -> None:
    gc.set_threshold(_YOUNG_OBJECTS)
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


def parse(words: Sequence[str]) -> Call:
    """Exits where there is nothing to run: after the help, the version, or a mistake."""
    calls: list[Call] = []
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback(epilog="Example: envaudit audit CartPole-v1")(_envaudit)
    groups = {"": app}
    for name, (text, example) in GROUPS.items():
        groups[name] = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
        app.add_typer(groups[name], name=name, help=text, epilog=f"Example: envaudit {example}")
    for command in COMMANDS.values():
        group, _, name = command.name.rpartition(" ")
        example = f"Example: envaudit {command.name} {command.example}".strip()
        is_named = set(command.name.split()) <= set(words)  # the options of the others are never imported
        groups[group].command(name, help=command.help, epilog=example)(_callback(command, is_named, calls))
    try:
        with contextlib.redirect_stderr(complaint := io.StringIO()):  # it may quote a secret
            app(list(words), prog_name="envaudit")
    except SystemExit:
        if complaint.getvalue():
            say(complaint.getvalue().rstrip())
        if not calls:
            raise
    return calls[0]


def _show_version(wanted: bool) -> None:
    if wanted:
        show(f"envaudit {__version__}")
        raise typer.Exit


def _envaudit(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Tells whether a reinforcement-learning environment replays bit for bit, whether it changed, and what it costs.

    Exit status: 0 nothing wrong, 1 a finding, 2 could not judge, 130 interrupted.
    """


def _callback(command: Command, has_parameters: bool, calls: list[Call]) -> Callable[..., None]:
    def callback(**given: Any) -> None:
        calls.append((command, given))

    parameters: list[inspect.Parameter] = []
    if has_parameters:
        parameters += map(_argument, command.arguments)
        for option in command.options.values():
            if option.name == "targets":
                parameters.append(_argument(Argument(option.name, option.metavar, option.help)))
            elif option.flags:
                parameters.append(_flag(option))
    callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return callback


def _argument(argument: Argument) -> inspect.Parameter:
    default = None if argument.metavar.startswith("[") else ...
    declared = typer.Argument(default, metavar=argument.metavar, help=argument.help, show_default=False)
    return _parameter(argument.name, list[str] if "..." in argument.metavar else str, declared)


def _flag(option: Option) -> inspect.Parameter:
    """None means that it was not given."""
    text = option.help
    if option.default and not option.is_list and "Default" not in text:
        shown = f"{option.default:g}" if isinstance(option.default, float) else option.default
        text += f" Default: {shown}."
    declared = typer.Option(None, *option.flags, metavar=option.metavar or None, help=text, show_default=False)
    if option.is_list:
        return _parameter(option.name, list[str], declared)
    return _parameter(option.name, str if option.type is dict else option.type, declared)


def _parameter(name: str, annotation: Any, declared: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=declared, annotation=annotation)

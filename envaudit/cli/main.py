"""The `envaudit` command. Commands import their work late, so that `--help` answers at once."""

import os
import signal
import sys
from typing import Annotated

import typer

from envaudit import __version__
from envaudit.cli import changes, datasets, experiments, flags, learning, videos
from envaudit.cli.output import say, show
from envaudit.core.errors import EnvauditError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        show(f"envaudit {__version__}")
        raise typer.Exit


@app.callback(epilog="Example: envaudit audit CartPole-v1")
def envaudit(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Tells whether a reinforcement-learning environment replays bit for bit, whether it changed, and what it costs.

    Exit status: 0 nothing wrong, 1 a finding, 2 could not judge, 130 interrupted.
    """


@app.command(epilog="Example: envaudit audit 'MiniGrid-Door*' --stack minigrid")
def audit(
    context: typer.Context,
    targets: flags.Targets = None,
    stack: flags.Stack = None,
    venvs: flags.Venvs = None,
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    kwargs: flags.Kwargs = None,
    suite: flags.Suite = None,
    limit: flags.Limit = None,
    phases: flags.Phases = None,
    policy: flags.Policy = None,
    ignore: flags.Ignore = None,
    tolerance: flags.Tolerance = None,
    budget: flags.Budget = None,
    timeout: flags.Timeout = None,
    memory_mb: flags.Memory = None,
    workers: flags.Workers = None,
    executor: flags.Executor = None,
    address: flags.Address = None,
    shard: flags.Shard = None,
    fresh: flags.Fresh = False,
    out: flags.Out = None,
    resume: flags.Resume = False,
    backend: flags.Backend = None,
    preset: flags.Preset = None,
    json: flags.Json = False,
    exit_zero: flags.ExitZero = False,
) -> None:
    """Check, replay and time environments, and name the cause of what is wrong.

    With targets and no --stack, the stack is this interpreter. With neither, the four default families.
    """
    from envaudit.cli.audit import audit_command

    raise typer.Exit(audit_command(context.params))


@app.command("list", epilog="Example: envaudit list --stack pettingzoo")
def list_targets(
    context: typer.Context,
    targets: flags.Targets = None,
    stack: flags.Stack = None,
    venvs: flags.Venvs = None,
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    suite: flags.Suite = None,
    limit: flags.Limit = None,
    timeout: flags.Timeout = None,
    json: flags.Json = False,
) -> None:
    """List the environments that `audit` would take."""
    from envaudit.cli.audit import list_command

    list_command(context.params)


app.add_typer(changes.commands)
app.add_typer(learning.commands)
app.add_typer(videos.commands)
app.add_typer(experiments.commands)
app.add_typer(
    datasets.commands,
    name="data",
    help="Collect, count, convert, replay and evaluate offline trajectories.",
    epilog="Example: envaudit data info data",
)

images = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(
    images, name="images", help="Build, list and prune Docker images.", epilog="Example: envaudit images list"
)


@images.command("build", epilog="Example: envaudit images build core atari")
def build_images(
    stacks: Annotated[list[str] | None, typer.Argument(metavar="[STACK]...", show_default=False)] = None,
    stack: flags.Stack = None,
    base: flags.Base = None,
    json: flags.Json = False,
) -> None:
    """Build the images of stacks, by default of the four default families. An unchanged one is only looked up."""
    from envaudit.cli.images import build_command

    build_command([*(stacks or ()), *(stack or ())], base, json)


@images.command("list", epilog="Example: envaudit images list --json")
def list_images(json: flags.Json = False) -> None:
    """List the images that envaudit made."""
    from envaudit.cli.images import list_command

    list_command(json)


@images.command("prune", epilog="Example: envaudit images prune --all")
def prune_images(
    everything: Annotated[
        bool, typer.Option("--all", help="Remove the current images and the local base too.")
    ] = False,
) -> None:
    """Remove the images that envaudit made, except the current one of each family."""
    from envaudit.cli.images import prune_command

    prune_command(everything)


@app.command(epilog="Example: envaudit doctor")
def doctor(base: flags.Base = None, json: flags.Json = False) -> None:
    """Say what this machine can do, and how to get what is missing."""
    from envaudit.cli.doctor import doctor_command

    doctor_command(base, json)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="envaudit")
    except _Interrupted:
        sys.exit(130)
    except EnvauditError as error:
        say(f"envaudit: {error}")
        sys.exit(2)
    except Exception as error:
        if os.environ.get("ENVAUDIT_DEBUG"):
            raise
        say(f"envaudit: {type(error).__name__}: {error} (ENVAUDIT_DEBUG=1 shows where)")
        sys.exit(2)


class _Interrupted(BaseException):
    """Not a KeyboardInterrupt, which the command-line library would turn into its own exit status."""


def _interrupt(number: int, frame: object) -> None:
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_DFL)  # a second one ends us at once; workers notice, and end too
    raise _Interrupted

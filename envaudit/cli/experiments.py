"""The options of `instrument` and `experiment`. Their work is imported late."""

from typing import Annotated

import typer

from envaudit.cli import flags
from envaudit.cli.flags import option

commands = typer.Typer()
experiment = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
commands.add_typer(
    experiment,
    name="experiment",
    help="Run arms on the same seeds, and judge their difference.",
    epilog="Example: envaudit experiment run examples/chunks/experiment.toml",
)


@commands.command(epilog="Example: envaudit instrument their-repo patch.toml --out patched")
def instrument(
    repo: Annotated[str, typer.Argument(metavar="REPO", help="A git checkout.", show_default=False)],
    patch: Annotated[str, typer.Argument(metavar="PATCH", help="A TOML file of [[edit]] tables.", show_default=False)],
    out: Annotated[str | None, option("--out", "DIR", "Where the worktree is made.")] = None,
    rev: Annotated[str | None, option("--rev", "REV", "The commit. Default: HEAD.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the diff, and leave nothing.")] = False,
    json: flags.Json = False,
) -> None:
    """Make a disposable git worktree with a patch applied. The checkout never changes."""
    from envaudit.cli.experiment import instrument_command

    instrument_command(repo, patch, out, rev, dry_run, json)


@experiment.command(epilog="Example: envaudit experiment run examples/chunks/experiment.toml")
def run(
    context: typer.Context,
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="The experiment's TOML file.", show_default=False)],
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    timeout: flags.Timeout = None,
    memory_mb: flags.Memory = None,
    workers: flags.Workers = None,
    out: Annotated[str | None, option("--out", "DIR", "The run's folder. Default: results/experiments/NAME.")] = None,
    json: flags.Json = False,
    exit_zero: flags.ExitZero = False,
) -> None:
    """Run each arm on each seed, and report. The same command resumes an interrupted run."""
    from envaudit.cli.experiment import run_command

    raise typer.Exit(run_command(context.params))


@experiment.command(epilog="Example: envaudit experiment report results/experiments/chunks --margin 10")
def report(
    context: typer.Context,
    places: Annotated[
        list[str], typer.Argument(metavar="EVIDENCE...", help="A run's folder, or files of rows.", show_default=False)
    ],
    baseline: Annotated[str | None, option("--baseline", "ARM", "Default: the first.")] = None,
    metric: Annotated[str | None, option("--metric", "return|success", "Which decides. Default: return.")] = None,
    margin: Annotated[float | None, option("--margin", "GAP", "Mean returns this close are equivalent.")] = None,
    success_margin: Annotated[
        float | None, option("--success-margin", "SHARE", "The same for success rates, such as 0.05.")
    ] = None,
    phase: Annotated[str | None, option("--phase", "NAME", "Which rows, where there are several phases.")] = None,
    out: Annotated[str | None, option("--out", "DIR", "The report's folder. Default: the run's, or a new one.")] = None,
    json: flags.Json = False,
    exit_zero: flags.ExitZero = False,
) -> None:
    """Audit the evidence, and say whether each arm is better, worse, equivalent or inconclusive."""
    from envaudit.cli.experiment import report_command

    raise typer.Exit(report_command(context.params))

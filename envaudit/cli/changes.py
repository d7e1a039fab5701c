"""The options of the commands that look for changes. Their work is imported late."""

from typing import Annotated

import typer

from envaudit.cli import flags

commands = typer.Typer()


@commands.command(epilog="Example: envaudit compare core@0.29.1 core@1.0.0 CartPole-v1")
def compare(
    context: typer.Context,
    old: flags.Old,
    new: flags.New,
    targets: flags.Targets = None,
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    kwargs: flags.Kwargs = None,
    suite: flags.Suite = None,
    limit: flags.Limit = None,
    phases: flags.ComparedPhases = None,
    policy: flags.Policy = None,
    ignore: flags.Ignore = None,
    tolerance: flags.Tolerance = None,
    least_effect: flags.LeastEffect = None,
    budget: flags.TimingBudget = None,
    timeout: flags.Timeout = None,
    memory_mb: flags.Memory = None,
    workers: flags.Workers = None,
    executor: flags.Executor = None,
    address: flags.Address = None,
    shard: flags.Shard = None,
    fresh: flags.Fresh = False,
    out: flags.Out = None,
    json: flags.Json = False,
    exit_zero: flags.ExitZero = False,
) -> None:
    """Say whether behaviour or costs changed between two stacks, or two stored runs."""
    from envaudit.cli.compare import compare_command

    raise typer.Exit(compare_command(context.params))


@commands.command(epilog="Example: envaudit bisect robotics robotics@latest FetchReach-v4")
def bisect(
    context: typer.Context,
    old: flags.Old,
    new: flags.New,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="One environment.", show_default=False)],
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    kwargs: flags.Kwargs = None,
    phases: flags.ComparedPhases = None,
    policy: flags.Policy = None,
    ignore: flags.Ignore = None,
    tolerance: flags.Tolerance = None,
    least_effect: flags.LeastEffect = None,
    budget: flags.TimingBudget = None,
    timeout: flags.Timeout = None,
    memory_mb: flags.Memory = None,
    workers: flags.Workers = None,
    out: flags.Out = None,
    json: flags.Json = False,
    exit_zero: flags.ExitZero = False,
) -> None:
    """Name the package and release, or the commit, that made a change, a break or a slowdown."""
    from envaudit.cli.compare import bisect_command

    raise typer.Exit(bisect_command(context.params))


@commands.command(epilog="Example: envaudit pin my_pkg:make_env")
def pin(
    context: typer.Context,
    targets: flags.Targets = None,
    pin_file: flags.PinFile = None,
    accept: flags.Accept = False,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="For each of three seeds. Default: 300.", show_default=False)
    ] = None,
    stack: flags.Stack = None,
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    kwargs: flags.Kwargs = None,
    suite: flags.Suite = None,
    limit: flags.Limit = None,
    policy: flags.Policy = None,
    ignore: flags.Ignore = None,
    timeout: flags.Timeout = None,
    memory_mb: flags.Memory = None,
    workers: flags.Workers = None,
    json: flags.Json = False,
) -> None:
    """Store the behaviour of environments in a small file, to commit. What is pinned and has changed is refused."""
    from envaudit.cli.pins import pin_command

    raise typer.Exit(pin_command(context.params))


@commands.command(epilog="Example: envaudit verify --accept")
def verify(
    context: typer.Context,
    targets: flags.Targets = None,
    pin_file: flags.PinFile = None,
    accept: flags.Accept = False,
    stack: flags.Stack = None,
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    timeout: flags.Timeout = None,
    memory_mb: flags.Memory = None,
    workers: flags.Workers = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write the result there too.", show_default=False)
    ] = None,
    json: flags.Json = False,
    exit_zero: flags.ExitZero = False,
) -> None:
    """Check environments against their pin file. Rounding passes; a change under the same id fails."""
    from envaudit.cli.pins import verify_command

    raise typer.Exit(verify_command(context.params))


@commands.command(epilog="Example: envaudit history core CartPole-v1 --releases 0.29.1,1.0.0")
def history(
    context: typer.Context,
    line: Annotated[
        str, typer.Argument(metavar="FAMILY|OLD..NEW", help="A family, or a range of commits.", show_default=False)
    ],
    targets: flags.Targets = None,
    releases: flags.Releases = None,
    train: flags.Train = None,
    seeds: flags.Seeds = None,
    total_steps: flags.TotalSteps = None,
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    kwargs: flags.Kwargs = None,
    suite: flags.HistorySuite = None,
    limit: flags.Limit = None,
    phases: flags.Phases = None,
    policy: flags.Policy = None,
    ignore: flags.Ignore = None,
    tolerance: flags.Tolerance = None,
    least_effect: flags.LeastEffect = None,
    budget: flags.TimingBudget = None,
    timeout: flags.Timeout = None,
    memory_mb: flags.Memory = None,
    workers: flags.Workers = None,
    executor: flags.Executor = None,
    address: flags.Address = None,
    shard: flags.Shard = None,
    fresh: flags.Fresh = False,
    out: flags.HistoryOut = None,
    json: flags.Json = False,
    exit_zero: flags.ExitZero = False,
) -> None:
    """Audit, compare and time a family's releases or a repository's commits, and export them to asv.

    What the history holds already is not measured again.
    """
    from envaudit.cli.history import history_command

    raise typer.Exit(history_command(context.params))


@commands.command(epilog="Example: envaudit merge shard-1 shard-2 --out whole")
def merge(
    context: typer.Context,
    folders: Annotated[
        list[str], typer.Argument(metavar="FOLDER...", help="The shards, or a folder of them.", show_default=False)
    ],
    out: flags.Out = None,
    json: flags.Json = False,
    exit_zero: flags.ExitZero = False,
) -> None:
    """Join the shards of an audit, a comparison or a history into one result."""
    from envaudit.cli.merge import merge_command

    raise typer.Exit(merge_command(context.params))


@commands.command("asv-config", epilog="Example: envaudit asv-config my_pkg:make_env")
def asv_config(
    context: typer.Context,
    targets: flags.Targets = None,
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    kwargs: flags.Kwargs = None,
    policy: flags.Policy = None,
    ignore: flags.Ignore = None,
    train: flags.Train = None,
    seeds: flags.Seeds = None,
    total_steps: flags.TotalSteps = None,
    record: Annotated[
        list[str] | None, flags.option("--record", "TARGET", "Time the recorder on this one too. Repeatable.")
    ] = None,
) -> None:
    """Write asv.conf.json and benchmarks/, so that stock asv measures this repository's commits."""
    from envaudit.cli.history import asv_config_command

    asv_config_command(context.params)


@commands.command(epilog="Example: envaudit site")
def site(folders: flags.SiteFolders = None, out: flags.SiteOut = None) -> None:
    """Build the HTML site from stored audits, comparisons and histories."""
    from envaudit.cli.history import site_command

    site_command(folders or [], out)

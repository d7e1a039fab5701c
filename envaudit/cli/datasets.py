"""The options of the `data` commands. Their work is imported late."""

from typing import Annotated

import typer

from envaudit.cli import flags
from envaudit.cli.flags import option

commands = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

Data = Annotated[str, typer.Argument(metavar="DATA", help="A file, folder, glob or zip.", show_default=False)]
OtherTarget = Annotated[
    str | None, typer.Argument(metavar="[TARGET]", help="Default: the data's own.", show_default=False)
]
Policies = Annotated[
    list[str] | None, option("--policy", "[ID=]POLICY", "For all agents, or for one policy id's. Default: at random.")
]
Greedy = Annotated[
    bool, typer.Option("--greedy", help="A saved policy takes its likeliest action, and does not draw one.")
]
Episodes = Annotated[int | None, option("--episodes", "N", "How many to play. Default: 20.")]
EpisodeSteps = Annotated[int | None, option("--episode-steps", "N", "Cut an episode after so many. Default: 10000.")]
Seed = Annotated[int | None, option("--seed", "N", "That of the first episode. Default: 0.")]


@commands.command(epilog="Example: envaudit data collect CartPole-v1 --episodes 50 --out data")
def collect(
    context: typer.Context,
    target: flags.Target,
    stack: flags.Stack = None,
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    kwargs: flags.Kwargs = None,
    policies: Policies = None,
    agents: flags.Agents = None,
    greedy: Greedy = False,
    episodes: Episodes = None,
    steps: Annotated[int | None, option("--steps", "N", "Or stop with the episode that reaches so many.")] = None,
    episode_steps: EpisodeSteps = None,
    seed: Seed = None,
    timeout: flags.Timeout = None,
    memory_mb: flags.Memory = None,
    out: flags.Out = None,
    json: flags.Json = False,
) -> None:
    """Roll an environment out into RLlib's JSON lines, with seeds, action probabilities and the stack."""
    from envaudit.cli.data import collect_command

    collect_command(context.params)


@commands.command(epilog="Example: envaudit data info data")
def info(
    places: Annotated[
        list[str], typer.Argument(metavar="DATA...", help="Files, folders, globs or zips.", show_default=False)
    ],
    json: flags.Json = False,
) -> None:
    """Count a data set's steps, episodes and returns, and list its columns and its damage."""
    from envaudit.cli.data import info_command

    info_command(places, json)


@commands.command(epilog="Example: envaudit data convert data --out minari/cartpole-v0")
def convert(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="RLlib's JSON, or a Minari folder or id.", show_default=False)
    ],
    out: Annotated[str, option("--out", "DIR", "The new data set's folder.")],
    to: Annotated[str | None, option("--to", "minari|rllib", "Default: the other format.")] = None,
    json: flags.Json = False,
) -> None:
    """Convert RLlib's JSON to Minari, or back, without loss."""
    from envaudit.cli.data import convert_command

    convert_command(data, out, to, json)


@commands.command(epilog="Example: envaudit data replay data --stack core@latest")
def replay(
    context: typer.Context,
    data: Data,
    target: OtherTarget = None,
    stack: flags.Stack = None,
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    kwargs: flags.Kwargs = None,
    episodes: Annotated[int | None, option("--episodes", "N", "Only the first N.")] = None,
    ignore: flags.Ignore = None,
    tolerance: flags.Tolerance = None,
    timeout: flags.Timeout = None,
    memory_mb: flags.Memory = None,
    out: flags.Out = None,
    json: flags.Json = False,
    exit_zero: flags.ExitZero = False,
) -> None:
    """Play a data set's actions in a stack, and name the first step and field that differ."""
    from envaudit.cli.data import replay_command

    raise typer.Exit(replay_command(context.params))


@commands.command(epilog="Example: envaudit data evaluate data --policy policy.npz --method is,wis,simulation")
def evaluate(
    context: typer.Context,
    data: Data,
    target: OtherTarget = None,
    methods: Annotated[
        list[str] | None, option("--method", "A,B", "Of is, wis and simulation. Default: is,wis.")
    ] = None,
    policies: Policies = None,
    agents: flags.Agents = None,
    greedy: Greedy = False,
    gamma: flags.Gamma = None,
    episodes: Episodes = None,
    episode_steps: EpisodeSteps = None,
    seed: Seed = None,
    stack: flags.Stack = None,
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    kwargs: flags.Kwargs = None,
    timeout: flags.Timeout = None,
    memory_mb: flags.Memory = None,
    json: flags.Json = False,
) -> None:
    """Estimate a policy's value from a data set, or by playing it."""
    from envaudit.cli.data import evaluate_command

    evaluate_command(context.params)

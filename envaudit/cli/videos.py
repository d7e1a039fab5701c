"""The options of `record`. Its work is imported late."""

from typing import Annotated

import typer

from envaudit.cli import flags
from envaudit.cli.flags import option

commands = typer.Typer()


@commands.command(epilog="Example: envaudit record CartPole-v1 Acrobot-v1 --seconds 10")
def record(
    context: typer.Context,
    targets: flags.Targets = None,
    seconds: Annotated[float | None, option("--seconds", "N", "The video's length. Default: 10.")] = None,
    preset: Annotated[str | None, option("--preset", "atari64", "64 Atari games, 12 by 6, at their own speed.")] = None,
    copies: Annotated[int | None, option("--copies", "N", "Tiles for each target. Default: 1.")] = None,
    size: Annotated[str | None, option("--size", "WxH", "In pixels. Default: 1920x1080.")] = None,
    fps: Annotated[int | None, option("--fps", "N", "Frames a second. Default: 30.")] = None,
    columns: Annotated[int | None, option("--columns", "N", "Of the grid. Default: what fits best.")] = None,
    steps_per_second: Annotated[
        float | None, option("--steps-per-second", "N", "Of each environment. Default: one step a frame.")
    ] = None,
    realtime: Annotated[bool, typer.Option("--realtime", help="Pace by the clock, and count late frames.")] = False,
    seed: Annotated[
        int | None, option("--seed", "N", "That of the first tile; the next has N + 1. Default: 0.")
    ] = None,
    policy: flags.Policy = None,
    clip_rewards: Annotated[bool, typer.Option("--clip-rewards", help="Shaped rewards lie from -1 to 1.")] = False,
    action_penalty: Annotated[
        float | None, option("--action-penalty", "COST", "Off the shaped reward, for a change of action. Default: 0.")
    ] = None,
    least_steps: Annotated[int | None, option("--least-steps", "N", "A badness needs more. Default: 72000.")] = None,
    ending_penalty: Annotated[
        float | None, option("--ending-penalty", "COST", "In the badness, for each episode's end. Default: 5.")
    ] = None,
    best: Annotated[int | None, option("--best", "E", "Total the best E episodes. Default: 5.")] = None,
    data: Annotated[bool, typer.Option("--data", help="Keep observations too, as a data set.")] = False,
    device: Annotated[
        str | None, option("--device", "auto|numpy|cpu|cuda", "What tiles the frames. Default: the best there is.")
    ] = None,
    stack: flags.Stack = None,
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    kwargs: flags.Kwargs = None,
    limit: flags.Limit = None,
    timeout: flags.Timeout = None,
    memory_mb: flags.Memory = None,
    workers: flags.Workers = None,
    out: flags.Out = None,
    json: flags.Json = False,
    exit_zero: flags.ExitZero = False,
) -> None:
    """Record environments as a grid in one video, with their episodes and scores.

    Given the folder of an audit or a comparison first, make a side-by-side clip of each finding or change in it.
    """
    from envaudit.cli.record import record_command

    raise typer.Exit(record_command(context.params))

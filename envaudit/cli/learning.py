"""The options of `metrics`, `train` and `profile`. Their work is imported late."""

from typing import Annotated, Any

import typer

from envaudit.cli import flags
from envaudit.cli.flags import option

commands = typer.Typer()


def _isaacs(name: str, metavar: str | None, text: str) -> Any:
    """Also spelled with underscores, as Isaac Lab's scripts have it."""
    return typer.Option(name, "--" + name[2:].replace("-", "_"), metavar=metavar, help=text, show_default=False)


def _tag(name: str) -> Any:
    return option(f"--{name}-tag", "TAG", f"The tag of the {name.replace('-', ' ')}, if not the framework's.")


Framework = Annotated[
    str | None,
    option("--framework", "NAME", "sb3, cleanrl, rllib, rsl_rl, rl_games, skrl or tianshou. Default: detected."),
]
RewardTag = Annotated[str | None, _tag("reward")]
LengthTag = Annotated[str | None, _tag("episode-length")]
SuccessTag = Annotated[str | None, _tag("success-rate")]
ThroughputTag = Annotated[str | None, _tag("throughput")]
CheckConvergence = Annotated[bool, _isaacs("--check-convergence", None, "Fail unless the reward has converged.")]
RewardThreshold = Annotated[float | None, _isaacs("--reward-threshold", "R", "Check convergence against this reward.")]
Thresholds = Annotated[str | None, option("--thresholds", "FILE", "Or against that of an Isaac Lab configs.yaml.")]
Mode = Annotated[str | None, option("--mode", "NAME", "The section of that file. Default: full.")]
Task = Annotated[str | None, option("--task", "NAME", "For that file, and for the backends.")]
Workflow = Annotated[str | None, option("--workflow", "NAME", "Likewise. Default: the framework.")]
CvLimit = Annotated[float | None, option("--cv-limit", "PERCENT", "The most that the tail may vary. Default: 20.")]
StdLimit = Annotated[float | None, option("--std-limit", "R", "A tail that varies no more is steady anyway.")]
LeastWindow = Annotated[int | None, option("--least-window", "N", "A shorter tail is not judged. Default: 5.")]
CheckSuccess = Annotated[bool, _isaacs("--check-success", None, "Fail unless the success rate has converged.")]
SuccessThreshold = Annotated[float | None, _isaacs("--success-threshold", "RATE", "Check against this. Default: 0.3.")]
SuccessWindow = Annotated[int | None, _isaacs("--success-window", "N", "Iterations that must reach it. Default: 20.")]


@commands.command(epilog="Example: envaudit metrics logs --reward-threshold 475")
def metrics(
    context: typer.Context,
    logs: Annotated[list[str], typer.Argument(metavar="LOGDIR...", help="Folders or event files.", show_default=False)],
    framework: Framework = None,
    reward_tag: RewardTag = None,
    episode_length_tag: LengthTag = None,
    success_rate_tag: SuccessTag = None,
    throughput_tag: ThroughputTag = None,
    check_convergence: CheckConvergence = False,
    reward_threshold: RewardThreshold = None,
    thresholds: Thresholds = None,
    mode: Mode = None,
    task: Task = None,
    workflow: Workflow = None,
    cv_limit: CvLimit = None,
    std_limit: StdLimit = None,
    least_window: LeastWindow = None,
    check_success: CheckSuccess = False,
    success_threshold: SuccessThreshold = None,
    success_window: SuccessWindow = None,
    iterations: Annotated[int | None, option("--iterations", "N", "Warn unless the success rate has so many.")] = None,
    backend: flags.Backend = None,
    preset: flags.Preset = None,
    out: flags.Out = None,
    json: flags.Json = False,
    exit_zero: flags.ExitZero = False,
) -> None:
    """Read reward, episode length, success rate and throughput from TensorBoard logs, and check convergence."""
    from envaudit.cli.training import metrics_command

    raise typer.Exit(metrics_command(context.params))


@commands.command(epilog="Example: envaudit train CartPole-v1 --stack core --reward-threshold 475")
def train(
    context: typer.Context,
    target: flags.Target,
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND...]",
            help="Trains instead of PPO. {logdir}, {seed}, {target} and {steps} are filled in.",
            show_default=False,
        ),
    ] = None,
    stack: flags.Stack = None,
    runtime: Annotated[
        str | None, option("--runtime", "auto|docker|venv", "Default: auto, which here is venv.")
    ] = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    kwargs: flags.Kwargs = None,
    seeds: flags.Seeds = None,
    seed: Annotated[int | None, option("--seed", "N", "The first seed. Default: 0.")] = None,
    total_steps: flags.TotalSteps = None,
    logs: Annotated[str | None, option("--logs", "DIR", "Where the command writes, if not to {logdir}.")] = None,
    algorithm: Annotated[
        str | None, option("--algorithm", "ppo|pg|bc", "Default: ppo; with --input or --output, policy gradient.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        option("--input", "DATA[=WEIGHT]", "Batches to learn from; `sampler` is the live environment."),
    ] = None,
    output: Annotated[str | None, option("--output", "DIR|logdir", "Keep the batches that were learned from.")] = None,
    evaluate: Annotated[
        list[str] | None, option("--evaluate", "A,B", "Of is, wis and simulation, as it learns.")
    ] = None,
    postprocess: Annotated[
        bool, typer.Option("--postprocess", help="Replace logged advantages with new ones.")
    ] = False,
    agents: flags.Agents = None,
    gamma: flags.Gamma = None,
    batch_size: Annotated[
        int | None, option("--batch-size", "N", "Steps an iteration of pg or bc. Default: 2000.")
    ] = None,
    learning_rate: Annotated[
        float | None, option("--learning-rate", "RATE", "Default: 0.01 for pg, 0.003 for bc.")
    ] = None,
    ppo: Annotated[str | None, option("--ppo", "JSON", "Arguments of Stable-Baselines3's PPO, and n_envs.")] = None,
    framework: Framework = None,
    reward_tag: RewardTag = None,
    episode_length_tag: LengthTag = None,
    success_rate_tag: SuccessTag = None,
    throughput_tag: ThroughputTag = None,
    check_convergence: CheckConvergence = False,
    reward_threshold: RewardThreshold = None,
    thresholds: Thresholds = None,
    mode: Mode = None,
    workflow: Workflow = None,
    cv_limit: CvLimit = None,
    std_limit: StdLimit = None,
    least_window: LeastWindow = None,
    check_success: CheckSuccess = False,
    success_threshold: SuccessThreshold = None,
    success_window: SuccessWindow = None,
    backend: flags.Backend = None,
    preset: flags.Preset = None,
    timeout: Annotated[float | None, option("--timeout", "SECONDS", "The limit of one seed. Default: a day.")] = None,
    memory_mb: flags.Memory = None,
    out: flags.Out = None,
    json: flags.Json = False,
    exit_zero: flags.ExitZero = False,
) -> None:
    """Train for real, in a stack with torch added. Time the start and the steps, and save the policy."""
    from envaudit.cli.training import train_command

    raise typer.Exit(train_command(context.params))


@commands.command(epilog="Example: envaudit profile CartPole-v1 --stack core@0.29.1 --stack core@1.0.0")
def profile(
    context: typer.Context,
    target: flags.Target,
    stack: flags.Stack = None,
    runtime: flags.Runtime = None,
    base: flags.Base = None,
    imports: flags.Imports = None,
    path: flags.Paths = None,
    kwargs: flags.Kwargs = None,
    policy: flags.Policy = None,
    top: Annotated[int | None, option("--top", "N", "Functions to show for each stage. Default: 15.")] = None,
    whitelist: Annotated[
        list[str] | None, option("--whitelist", "PATTERN", "Show these instead, such as '*:*.step'. Repeatable.")
    ] = None,
    packages: Annotated[
        list[str] | None, option("--package", "NAME", "Count this package as the environment's too. Repeatable.")
    ] = None,
    timeout: flags.Timeout = None,
    memory_mb: flags.Memory = None,
    out: Annotated[str | None, option("--out", "DIR", "Write profile.json there.")] = None,
    json: flags.Json = False,
) -> None:
    """Show where the time of import, make, reset and step goes. With two stacks, show which functions gained time."""
    from envaudit.cli.profile import profile_command

    profile_command(context.params)

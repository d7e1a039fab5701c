"""The table of commands: the arguments and options that each takes, and the function that runs it.

The modules that it names are imported when they are needed, so that `--help` answers at once.
"""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from envaudit.runs.declaring import Declared, Option, lower_case, option, options_of, words


@dataclass(frozen=True)
class CommandOptions(Declared):
    """Those that the command line acts on itself."""

    out: str | None = option(None, "DIR", "The run's folder. Default: a new one under results/runs.")
    json: bool = option(False, "", "Print the result as JSON, and nothing else.")
    exit_zero: bool = option(False, "", "Findings do not fail. What could not be judged still exits with 2.")
    resume: bool = option(False, "", "Complete the run in --out, or else the newest one.")
    backend: tuple[str, ...] = option((), "NAME", "Also write Isaac Lab's json, omniperf, osmo or summary. Repeatable.")
    preset: str | None = option(None, "LABEL", "A label for the backends' files.")
    pin_file: str | None = option(None, "FILE", "The pin file. Default: envaudit.pin.json.", ("--file",))
    accept: bool = option(False, "", "Store the new behaviour of what has changed.")
    steps: int | None = option(None, "N", "The least for each of three seeds. Default: 300.")
    releases: tuple[str, ...] = option(
        (), "A,B", "Versions of a family's lead package, or tags of the repository.", read=words
    )
    extras: tuple[str, ...] = option((), "A,B", "Extras to install with each commit of the project.", read=words)
    train_command: str | None = option(
        None, "COMMAND", "Trains instead of PPO. {logdir}, {seed}, {target} and {steps} are filled in."
    )
    train: tuple[str, ...] = option((), "TARGET", "Train PPO on this one of the targets too. Repeatable.")
    record: tuple[str, ...] = option((), "TARGET", "Time the recorder on this one too. Repeatable.")
    to: str | None = option(None, "minari|rllib", "Default: the other format.", read=lower_case)
    rev: str = option("HEAD", "REV", "The commit.")
    dry_run: bool = option(False, "", "Show the diff, and leave nothing.")
    everything: bool = option(False, "", "Remove the current images and the local base too.", ("--all",))


@dataclass(frozen=True)
class Argument:
    """It is optional if its metavar is in brackets, and a list if that has dots. `target` becomes `targets`."""

    name: str
    metavar: str
    help: str


_FLAGS_ONLY = ("shard", "resume", "accept", "dry_run", "everything", "to", "rev", "releases", "reason", "only", "at")
"""Each says what one call is to do, which a file would make every call do."""


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    example: str
    handler: str
    """A function below `envaudit.cli`. It takes a `Request` and the arguments, and returns the exit status."""
    takes: str
    declaring: tuple[str, ...] = ()
    """The dataclasses that declare its options. The first that has a name counts, and `CommandOptions` is the last."""
    arguments: tuple[Argument, ...] = ()
    helps: Mapping[str, str | tuple[str, str]] = field(default_factory=dict)
    """For the options that mean something of their own here; as a pair, with the metavar."""
    flags_only: tuple[str, ...] = ()

    @cached_property
    def classes(self) -> list[type]:
        return [*(pkgutil.resolve_name(f"envaudit.{name}") for name in self.declaring), CommandOptions]

    @cached_property
    def options(self) -> dict[str, Option]:
        declared = {name: found for cls in reversed(self.classes) for name, found in options_of(cls).items()}
        options = {name: declared[name] for name in self.takes.split()}
        for name, text in self.helps.items():
            metavar, sentence = (options[name].metavar, text) if isinstance(text, str) else text
            options[name] = replace(options[name], metavar=metavar, help=sentence)
        return options

    @cached_property
    def keys(self) -> dict[str, Option]:
        """What a config file may set. An option's name comes before its other key."""
        allowed = [found for name, found in self.options.items() if name not in (*_FLAGS_ONLY, *self.flags_only)]
        return {key: found for found in allowed for key in found.keys}


_SETTINGS, _AUDIT = "runs.settings:Settings", "audit.options:Options"
_COMPARE, _DATA = "compare.options:CompareOptions", "offline.options:DataOptions"
_TRAIN, _CHECKS = "training.options:TrainOptions", "training.options:Checks"

_PLACE = "runtime base imports path"
_LIMITS = "timeout memory_mb workers"
_PLAYS = "phases policy reset_options seed_with actions ignore tolerance"
_JUDGING = "least_effect budget counter no_causes accepted"
_PORT = "port port_kwargs copy_state copy_once"
_READ = "framework reward_tag throughput_tag reward_threshold"
_SPREAD = "executor address shard fresh"
_RESULT = "out json exit_zero"
_JUDGED = """framework reward_tag episode_length_tag success_rate_tag throughput_tag check_convergence reward_threshold
    thresholds mode task workflow cv_limit std_limit least_window check_success success_threshold success_window
    iterations backend preset"""
_TERMS = ("baseline", "metric", "margin", "success_margin", "phase")

_TARGET = Argument("target", "TARGET", "One environment: an id or a factory.")
_TRAINER = Argument(
    "command", "[-- COMMAND...]", "Trains instead of PPO. {logdir}, {seed}, {target} and {steps} are filled in."
)
_REPO = Argument("repo", "REPO", "A git checkout.")
_STACKS = (
    Argument("old", "OLD", "A stack, such as core@1.2.3 or git:main."),
    Argument("new", "NEW", "Another stack, or the same one."),
)
_DATA_SET = (
    Argument("data", "DATA", "A file, folder, glob or zip."),
    Argument("target", "[TARGET]", "Default: the data's own."),
)
_TIMING = {"budget": ("FACTOR", "Scales how long a cost is sampled while it is unclear.")}
_COMPARED = {**_TIMING, "phases": ("replay|perf", "replay compares behaviour alone; perf, the default, costs too.")}

GROUPS = {
    "data": ("Collect, count, convert, replay and evaluate offline trajectories.", "data info data"),
    "experiment": ("Run arms on the same seeds, and judge their difference.", "experiment run experiment.toml"),
    "images": ("Build, list and prune Docker images.", "images list"),
}
"""The help and the example of each."""

_TABLE = (
    Command(
        "audit",
        "Check, replay and time environments, and name the cause of what is wrong.\n\n"
        "With targets and no --stack, the stack is this interpreter. With neither, the four default families.",
        "'MiniGrid-Door*' --stack minigrid",
        "audit:audit_command",
        f"""targets stack venvs {_PLACE} kwargs suite limit {_PLAYS} waivers fail_on budget counter {_LIMITS}
        {_SPREAD} resume backend preset workflow {_RESULT}""",
        (_AUDIT, _CHECKS),
        helps={"workflow": "Its name in the backends' files. Default: envaudit."},
    ),
    Command(
        "list",
        "List the environments that `audit` would take.",
        "--stack pettingzoo",
        "audit:list_command",
        f"targets stack venvs {_PLACE} suite limit {_LIMITS} json",
        (_SETTINGS,),
    ),
    Command(
        "compare",
        "Say whether behaviour or costs changed between two stacks or two stored runs, or in a port.",
        "core@0.29.1 core@1.0.0 CartPole-v1",
        "compare:compare_command",
        f"targets {_PLACE} kwargs suite limit {_PLAYS} {_PORT} {_JUDGING} {_LIMITS} {_SPREAD} {_RESULT}",
        ("compare.ports.options:PortOptions",),
        _STACKS,
        _COMPARED,
        tuple(_PORT.split()),
    ),
    Command(
        "bisect",
        "Name the package and release, or the commit, that made a change, a break or a slowdown.",
        "robotics robotics@latest FetchReach-v4",
        "compare:bisect_command",
        f"{_PLACE} kwargs {_PLAYS} least_effect budget counter {_LIMITS} {_RESULT}",
        (_COMPARE,),
        (*_STACKS, _TARGET),
        _COMPARED,
    ),
    Command(
        "pin",
        "Store the behaviour of environments in a small file, to commit. What is pinned and has changed is refused.",
        "my_pkg:make_env",
        "compare:pin_command",
        f"""targets pin_file accept steps stack venvs {_PLACE} kwargs suite limit policy reset_options
        seed_with actions ignore {_LIMITS} json exit_zero""",
        (_SETTINGS,),
    ),
    Command(
        "verify",
        "Check environments against their pin file. Rounding passes; a change under the same id fails.",
        "--accept",
        "compare:verify_command",
        f"targets pin_file accept stack {_PLACE} kwargs {_LIMITS} {_RESULT}",
        (_SETTINGS,),
        helps={"kwargs": "The secrets that the pins need, or all the arguments of a pin.", "out": "Write there too."},
        flags_only=("targets", "kwargs"),
    ),
    Command(
        "history",
        "Audit, compare and time a family's releases or a repository's commits, and export them to asv.\n\n"
        "What the history holds already is not measured again. With no range, it goes on from its last commit to HEAD.",
        "core CartPole-v1 --releases 0.29.1,1.0.0",
        "history:history_command",
        f"""targets releases extras train train_command seeds seed total_steps ppo {_READ} {_PLACE} kwargs suite limit
        {_PLAYS} waivers {_JUDGING} {_LIMITS} {_SPREAD} {_RESULT}""",
        (_COMPARE, _AUDIT, _TRAIN, _CHECKS),
        (Argument("line", "[LINE]", "A family, OLD..NEW, `tags`, or the commit to go on to. Default: HEAD."),),
        {
            **_TIMING,
            "suite": "Which of a family's. Default: standard.",
            "out": "The history's folder. Default: under results/history.",
            "reward_threshold": "The return that a training is to reach. Default: the environment's own.",
        },
    ),
    Command(
        "accept",
        "Record that the changes and slowdowns of a comparison or a history are meant, in a file to commit.\n\n"
        "They then pass, also after a squash merge. A later, different change fails.",
        "results/history/my-project --reason Intended",
        "history:accept_command",
        "targets reason only at accepted json",
        ("history.accepting:AcceptOptions",),
        (Argument("folder", "FOLDER", "That of a comparison or a history."),),
        flags_only=("targets",),
    ),
    Command(
        "attach",
        "Attach your own TensorBoard logs to a commit or release of a history, for the site and asv.",
        "v1.2.3 CartPole-v1 logs --reward-threshold 475",
        "history:attach_command",
        f"{_READ} out json",
        (_CHECKS,),
        (
            Argument("release", "RELEASE", "A commit, tag or version that the history has."),
            Argument("trained", "TARGET", "The environment that was trained on."),
            Argument("places", "LOGDIR...", "Folders or event files. Each run counts as a seed."),
        ),
        {
            "out": "The history's folder. Default: the one under results/history that has the release.",
            "reward_threshold": "The return that the training was to reach.",
        },
    ),
    Command(
        "init",
        "Write the config and two GitHub workflows: a gate on pull requests, and a nightly history with its site.",
        "my_pkg:make_env",
        "ci:init_command",
        "targets imports path extras source",
        ("ci.starting:InitOptions",),
    ),
    Command(
        "comment",
        "In the workflows of `init`: keep one comment on a pull request up to date with the gate's result.",
        "gate",
        "ci:comment_command",
        "",
        arguments=(Argument("folder", "FOLDER", "The gate's result."),),
    ),
    Command(
        "merge",
        "Join the shards of an audit, a comparison or a history into one result.",
        "shard-1 shard-2 --out whole",
        "history:merge_command",
        _RESULT,
        arguments=(Argument("folders", "FOLDER...", "The shards, or a folder of them."),),
    ),
    Command(
        "asv-config",
        "Write asv.conf.json and benchmarks/, so that stock asv measures this repository's commits.",
        "my_pkg:make_env",
        "history:asv_config_command",
        f"""targets {_PLACE} kwargs policy reset_options seed_with actions ignore tolerance timeout train seeds
        total_steps record""",
        (_SETTINGS, _TRAIN),
    ),
    Command(
        "site",
        "Build the HTML site from stored audits, comparisons and histories.",
        "",
        "history:site_command",
        "out",
        arguments=(Argument("folders", "[FOLDER]...", "Where results are sought. Default: results."),),
        helps={"out": "The site's folder. Default: results/site."},
    ),
    Command(
        "metrics",
        "Read reward, episode length, success rate and throughput from TensorBoard logs, and check convergence.",
        "logs --reward-threshold 475",
        "training:metrics_command",
        f"{_JUDGED} {_RESULT}",
        (_CHECKS,),
        (Argument("places", "LOGDIR...", "Folders or event files."),),
    ),
    Command(
        "train",
        "Train for real, in a stack with torch added. Time the start and the steps, and save the policy.",
        "CartPole-v1 --stack core --reward-threshold 475",
        "training:train_command",
        f"""stack {_PLACE} kwargs seeds seed total_steps logs algorithm inputs output evaluate postprocess agents gamma
        batch_size learning_rate ppo {_JUDGED} {_LIMITS} {_RESULT}""",
        (_TRAIN, _CHECKS),
        (_TARGET, _TRAINER),
        {"runtime": "Default: auto, which here is venv."},
    ),
    Command(
        "profile",
        "Show where the time of import, make, reset and step goes. With two stacks, show which functions gained time.",
        "CartPole-v1 --stack core@0.29.1 --stack core@1.0.0",
        "profile:profile_command",
        f"stack venvs {_PLACE} kwargs policy top whitelist packages budget {_LIMITS} out json",
        ("profiling.runner:ProfileOptions",),
        (_TARGET,),
        {"out": "Write profile.json there.", "budget": ("FACTOR", "Scales the number of calls that are profiled.")},
    ),
    Command(
        "record",
        "Record environments as a grid in one video, with their episodes and scores.\n\n"
        "Given the folder of an audit or a comparison first, make a side-by-side clip of each finding or change in it.",
        "CartPole-v1 Acrobot-v1 --seconds 10",
        "record:record_command",
        f"""targets seconds preset copies size fps columns steps_per_second realtime seed policy clip_rewards
        action_penalty least_steps ending_penalty best data device stack {_PLACE} kwargs limit {_LIMITS} {_RESULT}""",
        ("recorder.options:RecordOptions",),
    ),
    Command(
        "instrument",
        "Make a disposable git worktree with a patch applied. The checkout never changes.",
        "their-repo patch.toml --out patched",
        "experiment:instrument_command",
        "out rev dry_run json",
        arguments=(_REPO, Argument("patch", "PATCH", "A TOML file of [[edit]] tables.")),
        helps={"out": "Where the worktree is made."},
    ),
    Command(
        "doctor",
        "Say what this machine can do, and how to get what is missing.",
        "",
        "stacks:doctor_command",
        "base json",
        (_SETTINGS,),
    ),
    Command(
        "data collect",
        "Roll an environment out into RLlib's JSON lines, with seeds, action probabilities and the stack.",
        "CartPole-v1 --episodes 50 --out data",
        "data:collect_command",
        f"stack {_PLACE} kwargs policies agents greedy episodes steps episode_steps seed {_LIMITS} out json",
        (_DATA,),
        (_TARGET,),
    ),
    Command(
        "data info",
        "Count a data set's steps, episodes and returns, and list its columns and its damage.",
        "data",
        "data:info_command",
        "json",
        arguments=(Argument("places", "DATA...", "Files, folders, globs or zips."),),
    ),
    Command(
        "data convert",
        "Convert RLlib's JSON to Minari, or back, without loss.",
        "data --out minari/cartpole-v0",
        "data:convert_command",
        "out to json",
        arguments=(Argument("data", "DATA", "RLlib's JSON, or a Minari folder or id."),),
        helps={"out": "The new data set's folder. Required."},
    ),
    Command(
        "data replay",
        "Play a data set's actions in a stack, and name the first step and field that differ.",
        "data --stack core@latest",
        "data:replay_command",
        f"stack {_PLACE} kwargs episodes ignore tolerance {_LIMITS} {_RESULT}",
        (_DATA,),
        _DATA_SET,
        {"episodes": "Only the first N."},
    ),
    Command(
        "data evaluate",
        "Estimate a policy's value from a data set, or by playing it.",
        "data --policy policy.npz --method is,wis,simulation",
        "data:evaluate_command",
        f"methods policies agents greedy gamma episodes episode_steps seed stack {_PLACE} kwargs {_LIMITS} json",
        (_DATA,),
        _DATA_SET,
    ),
    Command(
        "experiment run",
        "Run each arm on each seed, and report. The same command resumes an interrupted run.",
        "examples/chunks/experiment.toml",
        "experiment:run_command",
        f"runtime base {_LIMITS} {_RESULT}",
        (_SETTINGS,),
        (Argument("spec", "SPEC", "The experiment's TOML file."),),
        {"out": "The run's folder. Default: results/experiments/NAME."},
    ),
    Command(
        "experiment report",
        "Audit the evidence, and say whether each arm is better, worse, equivalent or inconclusive.",
        "results/experiments/chunks --margin 10",
        "experiment:report_command",
        f"{' '.join(_TERMS)} {_RESULT}",
        ("experiment.options:Terms",),
        (Argument("places", "EVIDENCE...", "A run's folder, or files of rows."),),
        {
            "baseline": ("ARM", "Default: the first."),
            "metric": ("return|success", "Which decides. Default: return."),
            "margin": ("GAP", "Mean returns this close are equivalent."),
            "success_margin": ("SHARE", "The same for success rates, such as 0.05."),
            "phase": ("NAME", "Which rows, where there are several phases."),
            "out": "The report's folder. Default: the run's, or a new one.",
        },
        flags_only=_TERMS,  # they are keys of the experiment's own file
    ),
    Command(
        "images build",
        "Build the images of stacks, by default of the four default families. An unchanged one is only looked up.",
        "core atari",
        "stacks:build_command",
        "stack base json",
        (_SETTINGS,),
        (Argument("stacks", "[STACK]...", "As for --stack."),),
    ),
    Command("images list", "List the images that envaudit made.", "--json", "stacks:list_command", "json"),
    Command(
        "images prune",
        "Remove the images that envaudit made, except the current one of each family.",
        "--all",
        "stacks:prune_command",
        "everything",
    ),
)
COMMANDS = {command.name: command for command in _TABLE}

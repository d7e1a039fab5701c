"""The options that commands share, so that each is spelled and explained once. None means "not given"."""

from typing import Annotated, Any

from typer import Argument, Option


def option(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, show_default=False)


Targets = Annotated[
    list[str] | None,
    Argument(
        metavar="[TARGET]...",
        help="A registered id, a glob, a PettingZoo module, module:callable or file.py:callable.",
        show_default=False,
    ),
]
Stack = Annotated[
    list[str] | None,
    option(
        "--stack", "STACK", "A family[@release], requirements, a file of them, a project, git:REV or an interpreter."
    ),
]
Venvs = Annotated[str | None, option("--venvs", "DIR", "Use the virtual environments DIR/<family> as they are.")]
Runtime = Annotated[str | None, option("--runtime", "auto|docker|venv", "Where stacks run. Default: auto.")]
Base = Annotated[
    str | None,
    option("--base", "IMAGE|local", "What images are built on. Default: ENVAUDIT_BASE, or python:3.11-slim."),
]
Imports = Annotated[list[str] | None, option("--import", "MODULE", "A module that registers environments. Repeatable.")]
Paths = Annotated[
    list[str] | None, option("--path", "DIR", "A folder to import from, beside the current one. Repeatable.")
]
Kwargs = Annotated[list[str] | None, option("--kwargs", "JSON", "Arguments for each environment. Repeat it to sweep.")]
Suite = Annotated[str | None, option("--suite", "all|standard", "Which of a family's environments. Default: all.")]
Limit = Annotated[int | None, option("--limit", "N", "Only the first N targets of each stack.")]
Phases = Annotated[
    list[str] | None,
    option("--phases", "A,B", "Of probe, check, gen, replay, reuse, siblings, aliasing, notes, perf. Default: all."),
]
Policy = Annotated[
    str | None,
    option("--policy", "POLICY", "module:callable, or a .npz of `train`. Default: legal actions at random."),
]
Ignore = Annotated[
    list[str] | None, option("--ignore", "FIELD", "Do not compare this field, such as info.time. Repeatable.")
]
Tolerance = Annotated[float | None, option("--tolerance", "GAP", "Numbers at most this far apart count as equal.")]
Budget = Annotated[
    float | None, option("--budget", "SECONDS", "Time for reuse's further seeds, for each environment. Default: 1.")
]
Timeout = Annotated[float | None, option("--timeout", "SECONDS", "The time limit of a phase. Default: 180.")]
Memory = Annotated[int | None, option("--memory-mb", "MB", "The memory limit of a phase. Default: 4096.")]
Workers = Annotated[int | None, option("--workers", "N", "Phases that run at once. Default: one a core.")]
Out = Annotated[str | None, option("--out", "DIR", "The run's folder. Default: a new one under results/runs.")]
Resume = Annotated[bool, Option("--resume", help="Complete the run in --out, or else the newest one.")]
Executor = Annotated[str | None, option("--executor", "local|ray", "Where the work is done. Default: local.")]
Address = Annotated[
    str | None, option("--address", "HOST:PORT", "Of a Ray cluster, or auto. Default: RAY_ADDRESS, or this machine.")
]
Shard = Annotated[str | None, option("--shard", "I/N", "Only this part of the work, from 1/N to N/N. See `merge`.")]
Fresh = Annotated[bool, Option("--fresh", help="Reuse no verdict of an earlier run.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON, and nothing else.")]
ExitZero = Annotated[bool, Option("--exit-zero", help="Exit with 0 even if there are findings.")]


Old = Annotated[str, Argument(metavar="OLD", help="A stack, such as core@1.2.3 or git:main.", show_default=False)]
New = Annotated[str, Argument(metavar="NEW", help="Another stack, or the same one.", show_default=False)]
ComparedPhases = Annotated[
    list[str] | None,
    option("--phases", "replay|perf", "replay compares behaviour alone; perf, the default, costs too."),
]
LeastEffect = Annotated[
    float | None, option("--least-effect", "PERCENT", "A cost that changes by less is the same. Default: 5.")
]
TimingBudget = Annotated[
    float | None, option("--budget", "FACTOR", "Scales how long a cost is sampled while it is unclear. Default: 1.")
]
PinFile = Annotated[str | None, option("--file", "FILE", "The pin file. Default: envaudit.pin.json.")]
Accept = Annotated[bool, Option("--accept", help="Store the new behaviour of what has changed.")]
Releases = Annotated[
    list[str] | None, option("--releases", "A,B", "Versions of the family's lead package. Default: those with a lock.")
]
HistorySuite = Annotated[str | None, option("--suite", "all|standard", "Which of a family's. Default: standard.")]
HistoryOut = Annotated[str | None, option("--out", "DIR", "The history's folder. Default: under results/history.")]
SiteFolders = Annotated[
    list[str] | None,
    Argument(metavar="[FOLDER]...", help="Where results are sought. Default: results.", show_default=False),
]
SiteOut = Annotated[str | None, option("--out", "DIR", "The site's folder. Default: results/site.")]

Target = Annotated[str, Argument(metavar="TARGET", help="An id or a factory.", show_default=False)]
Train = Annotated[
    list[str] | None, option("--train", "TARGET", "Train PPO on this one of the targets too. Repeatable.")
]
Seeds = Annotated[int | None, option("--seeds", "N", "How many seeds to train from. Default: 3.")]
TotalSteps = Annotated[int | None, option("--total-steps", "N", "Of one seed's training. Default: 150000.")]
Backend = Annotated[
    list[str] | None,
    option("--backend", "NAME", "Also write Isaac Lab's json, omniperf, osmo or summary. Repeatable."),
]
Preset = Annotated[str | None, option("--preset", "LABEL", "A label for the backends' files.")]
Agents = Annotated[
    list[str] | None, option("--agents", "PATTERN=ID", "These agents share a policy id. Default: each has its own.")
]
Gamma = Annotated[float | None, option("--gamma", "G", "The discount. Default: 0.99.")]

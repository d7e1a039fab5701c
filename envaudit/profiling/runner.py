"""Profiles one target in one stack, or in two with the same work, and chooses the functions to show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from envaudit.compare.pairing import pair_targets
from envaudit.compare.runner import in_one_runtime, open_sides
from envaudit.core.codec import to_json
from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.jobs import Failure
from envaudit.core.labels import with_moves
from envaudit.core.target import matches
from envaudit.core.text import one_line
from envaudit.profiling.in_stack import COST_OF, WHOLE, ProfileJob, Time
from envaudit.render.text import amount
from envaudit.runs.costs.timing import FIRST_PARENTS, CostSampler, SampleFailed, Workload, own_workload
from envaudit.runs.declaring import option
from envaudit.runs.machine import describe_machine
from envaudit.runs.plan import one_subject
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import parse_stack
from envaudit.trajectory.play import pack_plays
from envaudit.worker.jobs.functions import FunctionsJob

SCHEMA = 1
STAGES = ("import", "make", "reset", "step")
ROUNDS = 8
_MOST_TRACED = 250
_WORK = {"make": (0.02, 20), "reset": (0.02, 500), "step": (0.08, 5000)}
"""The seconds that a round's calls would take without the profiler, and their greatest number."""


@dataclass(frozen=True)
class Function:
    label: str
    times: tuple[Time | None, ...]
    """For each stack; None where it did not run. With none at all, the label is a pattern that matched nothing."""

    @property
    def is_placeholder(self) -> bool:
        return not any(self.times)

    @property
    def gain_seconds(self) -> float:
        return (self.times[-1] or Time()).charged_seconds - (self.times[0] or Time()).charged_seconds

    @property
    def sure_gain_seconds(self) -> float:
        """The gain that the machine's load cannot have made: the share of its time that its further calls or bytecodes
        stand for, or else by how much NEW took longer than OLD did in its slowest process."""
        old, new = self.times[0] or Time(), self.times[-1] or Time()
        pairs = ((old.calls, new.calls), (old.bytecodes, new.bytecodes))
        share = max((1 - before / after for before, after in pairs if after), default=0)
        return max(0, share * new.charged_seconds, self.gain_seconds - old.spread_seconds)

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {**fields, "placeholder": self.is_placeholder}


@dataclass(frozen=True)
class Stage:
    count: int
    """Of its calls in a round; 0 where it could not be profiled."""
    total_seconds: tuple[float, ...]
    """For each stack."""
    functions: list[Function]


@dataclass(frozen=True)
class Profile:
    sides: list[Subject]
    stages: dict[str, Stage]

    def to_json(self) -> dict[str, Any]:
        stacks = [
            {"name": side.stack.spec.name, "runtime": side.stack.runtime, "id": side.target.id} for side in self.sides
        ]
        meta = {"machine": describe_machine(), "stacks": stacks}
        return {"schema": SCHEMA, "meta": meta, "stages": to_json(self.stages)}


def chosen(sides: Sequence[dict[str, Time]], top: int, whitelist: Sequence[str]) -> list[Function]:
    """Of one stack, those with most own time come first; of two, those that surely gained most."""
    sides = [dict(with_moves(*sides)), sides[1]] if len(sides) == 2 else sides
    labels = sorted({label for side in sides for label in side})
    functions = [Function(label, tuple(side.get(label) for side in sides)) for label in labels]
    if len(sides) > 1:
        functions.sort(key=lambda function: (-function.sure_gain_seconds, -function.gain_seconds))
    else:
        functions.sort(key=lambda function: -(function.times[0] or Time()).own_seconds)
    if not whitelist:
        return functions[:top]
    unmatched = dict.fromkeys(pattern for pattern in whitelist if not any(matches(name, pattern) for name in labels))
    listed = [function for function in functions if any(matches(function.label, pattern) for pattern in whitelist)]
    return listed + [Function(pattern, (None,) * len(sides)) for pattern in unmatched]


@dataclass(frozen=True)
class ProfileOptions(Settings):
    top: int = option(15, "N", "Functions to show for each stage.")
    whitelist: tuple[str, ...] = option((), "PATTERN", "Show these instead, such as '*:*.step'. Repeatable.")
    packages: tuple[str, ...] = option(
        (), "NAME", "Count this package as the environment's too. Repeatable.", ("--package",)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.stack) > 2 or len(self.kwargs) > 1:
            raise UsageError("profile takes one --stack or two, and one --kwargs")
        if self.top < 1:
            raise UsageError("--top must be at least 1")


def profile(options: ProfileOptions, say: Say) -> Profile:
    if len(options.stack) == 2:
        options = in_one_runtime(options, list(map(parse_stack, options.stack)))
    with Session(options, say) as session:
        sides = _sides(session)
        entry = own_workload(session, sides[0])
        if isinstance(entry, Failure):
            raise EnvauditError(f"{sides[0].target.id} cannot be profiled: {entry.ending.value}: {entry.message}")
        try:
            paces = CostSampler(session, [Workload(side, entry.play) for side in sides], FIRST_PARENTS[:1]).paces()
        except SampleFailed as error:
            raise EnvauditError(f"{sides[0].target.id} cannot be profiled: {error}") from error
        counts = {
            stage: max(1, min(most, round(options.budget * seconds / max(paces.get(f"{stage}_seconds", 1), 1e-9))))
            for stage, (seconds, most) in _WORK.items()
        }
        body = pack_plays([entry.play])
        bytecodes = [_bytecodes(session, side, body, counts) if len(sides) > 1 else {} for side in sides]
        rounds: list[list[dict[str, dict[str, Time]]]] = [[] for _ in sides]
        for number in range(ROUNDS):
            for place, side in list(enumerate(sides))[:: -1 if number % 2 else 1]:
                imported = _round(session, replace(side, preload=()), b"", counts)
                rounds[place].append({**imported, **_round(session, side, body, counts)})
    stages = {}
    for stage in STAGES:
        times = [
            _fastest([by_stage.get(stage, {}) for by_stage in side], exact.get(stage, {}))
            for side, exact in zip(rounds, bytecodes, strict=True)
        ]
        count = counts.get(stage, 1) if all(stage in by_stage for side in rounds for by_stage in side) else 0
        totals = tuple(side.pop(WHOLE, Time()).cumulative_seconds for side in times)
        stages[stage] = Stage(count, totals, chosen(times, options.top, options.whitelist))
    return Profile(sides, stages)


def _fastest(rounds: list[dict[str, Time]], bytecodes: dict[str, float]) -> dict[str, Time]:
    """A shared machine's speed moves between processes, which would show as a gain in every function."""
    found = {}
    for label, time in min(rounds, key=lambda times: times.get(WHOLE, Time()).cumulative_seconds).items():
        slowest = max(times.get(label, Time()).charged_seconds for times in rounds)
        found[label] = replace(time, bytecodes=bytecodes.get(label, 0), spread_seconds=slowest - time.charged_seconds)
    return found


def _bytecodes(
    session: Session[ProfileOptions], side: Subject, body: bytes, counts: dict[str, int]
) -> dict[str, dict[str, float]]:
    """By stage and label, for one call of the stage."""
    found = {}
    for stage, cost in COST_OF.items():
        traced = session.run(side, FunctionsJob(cost, min(counts[stage], _MOST_TRACED)), 1, body).facts
        found[stage] = {label: work.bytecodes / max(1, traced.calls) for label, work in traced.work.items()}
    return found


def _sides(session: Session[ProfileOptions]) -> list[Subject]:
    options = session.options
    if len(options.stack) < 2:
        return [one_subject(session)[0]]
    pairs = pair_targets(session, *open_sides(session, list(map(parse_stack, options.stack))))
    found = [[pair.old, pair.new] for pair in pairs if pair.old and pair.new]
    if len(found) != 1:
        raise UsageError(f"profile takes one environment, in each stack; {options.targets[0]} gives {len(found)}")
    return found[0]


def _round(
    session: Session[ProfileOptions], side: Subject, body: bytes, counts: dict[str, int]
) -> dict[str, dict[str, Time]]:
    reply = session.run(side, ProfileJob(counts, session.options.packages), 1, body)
    if reply.failure:
        raise EnvauditError(f"{side.target.id} cannot be profiled in {side.stack.spec.name}: {reply.failure.message}")
    return reply.facts.stages


def summarise_profile(profile: Profile) -> str:
    heading = " -> ".join(f"{side.target.id} in {side.stack.spec.name}" for side in profile.sides)
    method = [
        f"Times are for one call, in the fastest of {ROUNDS} processes. cProfile inflates small calls.",
        "* is outside the environment's packages, and counts only when they call it.",
    ]
    if len(profile.sides) > 1:
        method.append("Two stacks are compared by own time, and by cumulative time for *.")
        method.append("Gains that more calls or bytecodes explain, or that every process showed, come first.")
    return "\n\n".join([heading, *(_block(name, stage) for name, stage in profile.stages.items()), "\n".join(method)])


def _block(name: str, stage: Stage) -> str:
    if not stage.count:
        return f"{name}: not profiled, as a process can make only one"
    titles = ("own", "cumulative", "calls") if len(stage.total_seconds) == 1 else ("gain", "OLD", "NEW", "calls")
    rows = [(titles, "function"), *((_cells(function), _label(function)) for function in stage.functions)]
    lines = ["".join(f"{cell:>12}" for cell in cells) + f"  {label}" for cells, label in rows]
    return "\n".join([f"{name}: {' -> '.join(amount(total, 's') for total in stage.total_seconds)}", *lines])


def _cells(function: Function) -> tuple[str, ...]:
    old, new = function.times[0], function.times[-1]
    if function.is_placeholder:
        return ("-",) * (2 + len(function.times))
    if len(function.times) == 1 and old:
        return amount(old.own_seconds, "s"), amount(old.cumulative_seconds, "s"), _calls(old.calls)
    gain = ("+" if function.gain_seconds >= 0 else "-") + amount(abs(function.gain_seconds), "s")
    calls = " > ".join(dict.fromkeys(_calls(time.calls if time else 0) for time in (old, new)))
    return gain, *(amount(time.charged_seconds, "s") if time else "-" for time in (old, new)), calls


def _calls(count: float) -> str:
    return f"{count:.0f}" if count >= 100 else f"{count:.3g}"


def _label(function: Function) -> str:
    if function.is_placeholder:
        return f"{one_line(function.label)}  (placeholder: it matches no function that ran)"
    is_outside = any(time and time.outside for time in function.times)
    return one_line(function.label) + (" *" if is_outside else "")

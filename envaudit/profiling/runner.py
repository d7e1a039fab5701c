"""Profiles one target in one stack, or in two with the same work."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from envaudit.compare.cost_sampler import FIRST_PARENTS, CostSampler, SampleFailed, Workload, own_workload
from envaudit.compare.pairing import pair_targets
from envaudit.compare.runner import in_one_runtime, open_sides
from envaudit.core.errors import EnvauditError, UsageError
from envaudit.profiling.in_stack import ProfileJob, StageProfile
from envaudit.profiling.results import STAGES, Profile, Stage, Time, chosen
from envaudit.runs.plan import one_subject
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings, option
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import parse_stack
from envaudit.trajectory.play import pack_plays

ROUNDS = 8
_WHOLE = ""
"""The label of a stage's total."""
_WORK = {"make": (0.02, 20), "reset": (0.02, 500), "step": (0.08, 5000)}
"""The seconds that a round's calls would take without the profiler, and their greatest number."""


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
    with closing(Session(options, say)) as session:
        sides = _sides(session)
        entry = own_workload(session, sides[0])
        if isinstance(entry, str):
            raise EnvauditError(f"{sides[0].target.id} cannot be profiled: {entry}")
        try:
            paces = CostSampler(session, [Workload(side, entry.play) for side in sides], FIRST_PARENTS[:1]).paces()
        except SampleFailed as error:
            raise EnvauditError(f"{sides[0].target.id} cannot be profiled: {error}") from error
        counts = {
            stage: max(1, min(most, round(options.budget * seconds / max(paces.get(f"{stage}_seconds", 1), 1e-9))))
            for stage, (seconds, most) in _WORK.items()
        }
        rounds: list[list[dict[str, dict[str, Time]]]] = [[] for _ in sides]
        for number in range(ROUNDS):
            for place, side in list(enumerate(sides))[:: -1 if number % 2 else 1]:
                imported = _round(session, replace(side, preload=()), b"", counts)
                rounds[place].append({**imported, **_round(session, side, pack_plays([entry.play]), counts)})
    stages = {}
    for stage in STAGES:
        times = [_quietest([by_stage.get(stage, {}) for by_stage in side]) for side in rounds]
        count = counts.get(stage, 1) if all(stage in by_stage for side in rounds for by_stage in side) else 0
        totals = tuple(side.pop(_WHOLE, Time()).cumulative_seconds for side in times)
        stages[stage] = Stage(count, totals, chosen(times, options.top, options.whitelist))
    return Profile(sides, stages)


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
    return {name: _times_of_one(stage) for name, stage in reply.facts.stages.items() if stage.count}


def _times_of_one(stage: StageProfile) -> dict[str, Time]:
    times = {
        label: Time(calls / stage.count, own / stage.count, cumulative / stage.count, is_outside)
        for label, (calls, own, cumulative, is_outside) in stage.functions.items()
    }
    return {**times, _WHOLE: Time(cumulative_seconds=stage.seconds / stage.count)}


def _quietest(rounds: Sequence[dict[str, Time]]) -> dict[str, Time]:
    """A shared machine's speed moves between processes, which would show as a gain in every function."""
    return min(rounds, key=lambda times: times.get(_WHOLE, Time()).cumulative_seconds)

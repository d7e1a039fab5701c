"""Has a stack search for the states that random play does not reach, and gives the plays that lead there."""

from collections.abc import Sequence
from dataclasses import dataclass

from envaudit.core import protocol
from envaudit.core.jobs import Failure
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.trajectory.numbers import results_of
from envaudit.trajectory.play import Play, Side
from envaudit.trajectory.record import read_trajectories
from envaudit.worker.jobs.explore import ExploreJob, Searched

WARM_UP_STEPS = 200


@dataclass(frozen=True)
class Exploration:
    facts: Searched
    plays: tuple[Play, ...]
    """They were found on one instance. Where that leaks, they may go otherwise on a new one."""
    ordinary: dict[str, set[float]]
    """The rewards and flags of the random plays."""
    failure: Failure | None = None
    """What ended the search. The only play is then the one that it was at."""


def reason_not_to_explore(runner: PlayRunner[Settings]) -> str | None:
    if runner.session.options.policy is not None:
        return "a policy chooses the actions"
    if runner.remainder.steps is not None:
        return "only the start of a play replays"
    return None


def explore(
    runner: PlayRunner[Settings], known: Sequence[Side], budget: float, levels: int | None = None
) -> Exploration:
    """`known` are random plays that came through."""
    ordinary = results_of(side.trajectory for side in known)
    endings = tuple(flag for flag in ("terminated", "truncated") if any(ordinary[flag]))
    job = ExploreJob(budget, len(ordinary["reward"]) > 1, endings, levels)
    start = known[0].play.bare.cut(WARM_UP_STEPS)
    reply = runner.varied(closes=False).run(job, "explore", protocol.PROBE_HASH_SEED, [start])
    found = read_trajectories(reply.journal)
    found = found[-1:] if reply.failure else [trajectory for trajectory in found if trajectory.complete]
    plays = tuple(Play(trajectory.seed, len(trajectory.actions), trajectory.actions) for trajectory in found)
    return Exploration(reply.facts, plays, ordinary, reply.failure)

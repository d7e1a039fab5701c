"""Plays on one side of a comparison: with new actions, again in other interpreters, and as a control."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from envaudit.audit.cases import NONE_ACCEPTED, CannotJudge, require_judgeable
from envaudit.core import protocol
from envaudit.core.frames import unpack
from envaudit.core.threads import together
from envaudit.runs.exploring import explore, reason_not_to_explore
from envaudit.runs.playing import PlayRunner
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.trajectory.numbers import Scale
from envaudit.trajectory.play import Play, Side
from envaudit.trajectory.record import STATE, Trajectory
from envaudit.trajectory.steadiness import Pair
from envaudit.worker.jobs.play import PlayJob

FURTHER_HASH_SEEDS = protocol.SPOT_HASH_SEEDS[-2:]
_TELLING_STEPS = 100


def runner_of(session: Session[Settings], subject: Subject) -> PlayRunner[Settings]:
    """One that keeps enough of each value to tell the size of a gap."""
    return PlayRunner(session, replace(subject, closes=False, keeps_floats=True), sums_floats=True, spans_versions=True)


def draw(runner: PlayRunner[Settings], hash_seed: int, play: Play, levels: int | None = None) -> Side:
    side = runner.draw(hash_seed, play, levels)
    require_judgeable(side.rollout.failure)
    if (
        play.actions is None
        and play.steps >= _TELLING_STEPS
        and side.rollout.facts.accepted[:1] == (0,)
        and not play.rests
    ):
        raise CannotJudge(NONE_ACCEPTED)
    return side


def explored_plays(runner: PlayRunner[Settings], known: Sequence[Side], levels: int | None = None) -> list[Play]:
    """Those that a search adds to the known ones. A step that ended the search is left to the audit."""
    if reason_not_to_explore(runner) or not all(side.trajectory.complete for side in known):
        return []
    session, subject = runner.session, runner.subject
    key = (subject.stack, subject.target.id, json.dumps(subject.target.kwargs), hash(known[0].play), levels)
    if key not in session.explored:
        found = explore(runner, known, 1.0, levels)
        plays = [play.cut(play.steps - 1) if found.failure else play for play in found.plays]
        session.explored[key] = [play for play in plays if play.steps > 0]
    return session.explored[key]


def repeats(
    runner: PlayRunner[Settings], side: Side, hash_seeds: Sequence[int], steps: int | None = None
) -> list[Pair]:
    """The play, or its start, beside itself in other interpreters of the same stack."""
    play = side.play.cut(steps or side.play.steps)
    if side.rollout.failure is not None and not side.raised:  # a hang or a death is not waited for twice
        play = play.cut(max(0, side.trajectory.steps - 1))
    rolls = [partial(runner.play, f"replay seed={play.seed}", hash_seed, [play]) for hash_seed in hash_seeds]
    return [(side, again.last) for again in together(rolls)]


def states_of(runner: PlayRunner[Settings], side: Side) -> tuple[bytes, ...]:
    """The floats of the environment's state after each call of the play. Empty if looking for them made it fail."""
    leading = replace(side.play, leads=True)
    reply = runner.run(PlayJob(runner.terms), f"lead seed={leading.seed}", side.rollout.hash_seed, [leading])
    return () if reply.failure else tuple(payload for tag, payload in unpack(reply.journal) if tag == STATE)


def following(runner: PlayRunner[Settings], side: Side, states: tuple[bytes, ...], share: float, scale: Scale) -> Side:
    """The play again, with another side's states. If that fails, which may be our doing, the play as it was."""
    play = replace(side.play, follows=states, precision=share, floor=scale.floor)
    again = runner.play(f"follow seed={play.seed}", side.rollout.hash_seed, [play]).last
    return side if again.rollout.failure else again


def nudged(runner: PlayRunner[Settings], play: Play, nudge: int, scale: Scale) -> Trajectory:
    """A control: the play with the last digits of the environment's floats disturbed after each step."""
    hash_seed = protocol.HASH_SEED_PAIRS[0][nudge % 2]
    control = replace(play, nudge=nudge, precision=scale.precision)
    return runner.play(f"control seed={play.seed}", hash_seed, [control]).last.trajectory

"""Plays on one side of a comparison: with new actions, again in other interpreters, and as a control."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from envaudit.compare.failures import require_judgeable
from envaudit.core import protocol
from envaudit.core.frames import unpack
from envaudit.core.threads import together
from envaudit.runs.playing import BaseRoller
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.trajectory.numbers import Scale
from envaudit.trajectory.play import Play
from envaudit.trajectory.record import STATE, Trajectory
from envaudit.trajectory.rollout import Side
from envaudit.trajectory.steadiness import Pair

Roller = BaseRoller[Settings]

FURTHER_HASH_SEEDS = protocol.SPOT_HASH_SEEDS[-2:]


def roller_of(session: Session[Settings], subject: Subject) -> Roller:
    """One that keeps enough of each value to tell the size of a gap."""
    return BaseRoller(session, replace(subject, closes=False, keeps_floats=True), sums_floats=True, spans_versions=True)


def draw(roller: Roller, hash_seed: int, play: Play, **arguments: int) -> Side:
    """A play with new actions. A policy or a custom space may disturb the environment, so theirs is played again."""
    side = roller.roll(f"gen seed={play.seed}", hash_seed, [play], **arguments).last
    require_judgeable(side.rollout.failure)
    if side.rollout.facts.get("ran_foreign_code") and side.trajectory.complete:
        return roller.roll(f"replay seed={play.seed}", hash_seed, [side.play]).last
    return side


def repeats(roller: Roller, side: Side, hash_seeds: Sequence[int], steps: int | None = None) -> list[Pair]:
    """The play, or its start, beside itself in other interpreters of the same stack."""
    play = side.play.cut(steps or side.play.steps)
    if side.rollout.failure is not None and not side.raised:  # a hang or a death is not waited for twice
        play = play.cut(max(0, side.trajectory.steps - 1))
    rolls = [partial(roller.roll, f"replay seed={play.seed}", hash_seed, [play]) for hash_seed in hash_seeds]
    return [(side, again.last) for again in together(rolls)]


def states_of(roller: Roller, side: Side) -> tuple[bytes, ...]:
    """The floats of the environment's state after each call of the play. Empty if looking for them made it fail."""
    leading = replace(side.play, leads=True)
    reply = roller.run("rollout", f"lead seed={leading.seed}", side.rollout.hash_seed, [leading])
    return () if reply.failure else tuple(payload for tag, payload in unpack(reply.journal) if tag == STATE)


def following(roller: Roller, side: Side, states: tuple[bytes, ...], share: float, scale: Scale) -> Side:
    """The play again, with another side's states. If that fails, which may be our doing, the play as it was."""
    play = replace(side.play, follows=states, precision=share, floor=scale.floor)
    again = roller.roll(f"follow seed={play.seed}", side.rollout.hash_seed, [play]).last
    return side if again.rollout.failure else again


def nudged(roller: Roller, play: Play, nudge: int, scale: Scale) -> Trajectory:
    """A control: the play with the last digits of the environment's floats disturbed after each step."""
    hash_seed = protocol.HASH_SEED_PAIRS[0][nudge % 2]
    control = replace(play, nudge=nudge, precision=scale.precision)
    return roller.roll(f"control seed={play.seed}", hash_seed, [control]).last.trajectory

"""Holds one environment against its pin."""

from dataclasses import replace
from functools import partial

from envaudit.compare.drift import Drift
from envaudit.compare.failures import Unsteadiness, of_probes
from envaudit.compare.judging import judge, with_coverage
from envaudit.compare.pins.file import Pin
from envaudit.compare.pins.profiles import samples_of
from envaudit.compare.pins.sketch import Sketch, sketch_drift, sketch_of, sketch_table
from envaudit.compare.playing import FURTHER_HASH_SEEDS, SideRunner, draw, following, nudged, repeats, require_judgeable
from envaudit.compare.results import Behaviour, Change
from envaudit.compare.rounding.settling import Settler, Witness, needs_settling
from envaudit.compare.rounding.small import small_change
from envaudit.compare.rounding.tables import Table, table_of
from envaudit.core.threads import together
from envaudit.trajectory.leniency import keys_of
from envaudit.trajectory.play import Play
from envaudit.trajectory.record import FIELDS
from envaudit.trajectory.rollout import Side
from envaudit.trajectory.steadiness import WHOLE, Survey, survey
from envaudit.worker.jobs.probe import ProbeJob


def hold_against(runner: SideRunner, pin: Pin) -> Behaviour:
    probe = runner.session.run(runner.subject, ProbeJob(), 2)
    if (settled := of_probes(None, probe.failure)) is not None:
        return settled
    rolls = [
        partial(runner.play, f"replay seed={play.seed}", 2 * number, [play])
        for number, (play, _) in enumerate(pin.plays, 1)
    ]
    sides = [rollout.last for rollout in together(rolls)]
    for side in sides:
        require_judgeable(side.rollout.failure)
    sketches = [sketch_of(side.trajectory, pin.scale, runner.leniency) for side in sides]
    plays = list(zip(sides, (pinned for _, pinned in pin.plays), sketches, strict=True))
    inexact = [side for side, pinned, now in plays if now.digest != pinned.digest]

    unsteadiness = Unsteadiness()
    pairs = [pair for side in inexact for pair in repeats(runner, side, FURTHER_HASH_SEEDS)]
    unsteadiness.add(Survey((), WHOLE), survey(pairs, runner.leniency))
    if unsteadiness.remainder is None or unsteadiness.remainder.steps is not None:
        return unsteadiness.behaviour()
    # A sketch holds each of the five fields as a whole, so one that does not replay in part is left out whole.
    roots = set(FIELDS) - {keys_of(field)[0] for field in unsteadiness.remainder.left_out}

    drifts = [sketch_drift(pinned, now, side.trajectory, pin.scale, roots) for side, pinned, now in plays]
    behaviour = judge(drifts, pin.declared, probe.facts.declared, runner.leniency)
    if (broken := _broken(runner, behaviour, sides, drifts)) is not None:
        return broken
    if behaviour.verdict is Change.SAME and inexact:
        behaviour = replace(behaviour, verdict=Change.ROUNDING, detail="it differs by less than the pin keeps")
    if behaviour.verdict is Change.ROUNDING and any(pin.levels) and unsteadiness.remainder == WHOLE:
        behaviour = _in_small_values(runner, pin, behaviour, sides)
    if needs_settling(behaviour, drifts):
        witnesses = [_witness(runner, pin, roots, drift, *play) for drift, play in zip(drifts, plays, strict=True)]
        behaviour = _settled(runner, pin, roots, sides, Settler(behaviour, witnesses, pin.scale))
    if behaviour.verdict is not Change.CHANGED:
        behaviour = with_coverage(behaviour, [side.trajectory for side in sides], pin.scale)
    return unsteadiness.applied_to(behaviour)


def _broken(runner: SideRunner, behaviour: Behaviour, sides: list[Side], drifts: list[Drift]) -> Behaviour | None:
    for side, drift in zip(sides, drifts, strict=True):
        if side.raised and (behaviour.declared or drift.calls):  # the pinned actions need not fit any more
            side = draw(runner, side.rollout.hash_seed, Play(drift.seed, side.play.steps))
        if side.rollout.failure is not None:
            step = len(side.trajectory.actions)
            return Behaviour(Change.BROKEN, side.rollout.failure.message, seed=drift.seed, step=step)
    return None


def _in_small_values(runner: SideRunner, pin: Pin, behaviour: Behaviour, sides: list[Side]) -> Behaviour:
    def control(side: Side, nudge: int) -> Table:
        return table_of(nudged(runner, side.play, nudge, pin.scale), runner.leniency)

    news = [table_of(side.trajectory, runner.leniency) for side in sides]
    return small_change(behaviour, pin.levels, news, [partial(control, side) for side in sides]) or behaviour


def _witness(
    runner: SideRunner, pin: Pin, roots: set[str], drift: Drift, side: Side, pinned: Sketch, now: Sketch
) -> Witness:
    def tables() -> tuple[Table, Table]:
        return sketch_table(pinned, pin.scale, roots), sketch_table(now, pin.scale, roots)

    def control(nudge: int) -> Table:
        trajectory = nudged(runner, side.play, nudge, pin.scale)
        if not trajectory.outcomes:
            return {}
        return sketch_table(sketch_of(trajectory, pin.scale, runner.leniency), pin.scale, roots)

    return Witness(drift, tables, control)


def _settled(runner: SideRunner, pin: Pin, roots: set[str], sides: list[Side], settler: Settler) -> Behaviour:
    def followed(side: Side, pinned: Sketch, states: tuple[bytes, ...], share: float) -> Witness:
        again = following(runner, side, states, share, pin.scale)
        now = sketch_of(again.trajectory, pin.scale, runner.leniency)
        return _witness(
            runner, pin, roots, sketch_drift(pinned, now, again.trajectory, pin.scale, roots), side, pinned, now
        )

    def follow(share: float) -> list[Witness]:
        plays = zip(sides, pin.plays, pin.states, strict=False)
        return together([partial(followed, side, pinned, states, share) for side, (_, pinned), states in plays])

    settled = settler.against_controls() or settler.by_following(follow) or settler.by_strays()
    if settled is None and pin.profiles:
        first = pin.plays[0][0]
        settled = settler.by_leaning(samples_of(runner, pin.profiles, first, pin.scale), first.steps)
    return settled or settler.unchanged()

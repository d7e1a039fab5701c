"""Settles a gap that began in the last digits and has grown: rounding, a change, or neither shown."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from envaudit.compare.drift import Drift
from envaudit.compare.judging import real_change, resting_on
from envaudit.compare.results import Behaviour, Change
from envaudit.compare.rounding.controls import FULL_GROWTH, Excess, excess, grown_at
from envaudit.compare.rounding.leaning import Lean, is_beyond, leaning_step, leans, profile_of, stray
from envaudit.compare.rounding.leaps import excuse_leaps
from envaudit.compare.rounding.plays import ComparedPlay, ProfiledPlay
from envaudit.compare.rounding.tables import Table, rows_of
from envaudit.core.text import counted
from envaudit.core.threads import side_by_side
from envaudit.trajectory.difference import keys_of
from envaudit.trajectory.numbers import Scale

MANY_SEEDS = range(100, 148)
"""Of the plays in which a lean is sought."""
LEANING_NUDGES = (1, 2)
_MOST_GROWN_PLAYS, _CONTROLS_IN_ALL, _LEAST_CONTROLS, _MOST_CONTROLS = 10, 48, 4, 24
_CUT_MARGIN, _LEAST_CONTROL_STEPS = 1.25, 10


class RoundingTests:
    """Each test returns a verdict, or None if it shows nothing. `against_controls` comes first, as others need it."""

    def __init__(self, behaviour: Behaviour, plays: Sequence[ComparedPlay], scale: Scale) -> None:
        self._behaviour, self._scale = behaviour, scale
        self._plays = [play for play in plays if play.drift.has_grown][:_MOST_GROWN_PLAYS]
        self._tables = [play.tables() for play in self._plays]
        self._controls: list[list[Table]] = []
        self._unreached: str | None = None
        self._evidence: list[str] = []

    def against_controls(self) -> Behaviour | None:
        count = max(_LEAST_CONTROLS, min(_MOST_CONTROLS, _CONTROLS_IN_ALL // len(self._plays)))
        found: list[tuple[ComparedPlay, Excess]] = []
        for play, (old, new) in zip(self._plays, self._tables, strict=True):
            controls = self._controls_of(play, old, new, count)
            self._controls.append(controls)
            if (beyond := excess(old, new, controls, self._scale)) is not None:
                found.append((play, beyond))
        needed = max(min(2, len(self._plays)), len(self._plays) / 2)
        reached = [(play, beyond) for play, beyond in found if beyond.is_reached]
        if len(reached) >= needed:
            play, beyond = min(reached, key=lambda pair: pair[1].step)
            share = f"{len(reached)} of {counted(len(self._plays), 'play')}"
            note = f"the gap outgrows that of NEW disturbed in its last digits, in {share}"
            return self._changed(play.drift, beyond, note)
        if len(found) >= needed:
            self._unreached = next(beyond.field for _, beyond in found if not beyond.is_reached)
        self._evidence.append("NEW parts from itself as fast when its last digits are disturbed")
        return None

    def _controls_of(self, play: ComparedPlay, old: Table, new: Table, count: int) -> list[Table]:
        """Once the gap or a control has grown fully, nothing later can be held against the controls."""

        def as_far_as(other: Table) -> ComparedPlay:
            steps = round(_CUT_MARGIN * grown_at(new, other, self._scale)) + _LEAST_CONTROL_STEPS
            return play if play.cut is None else play.cut(steps)

        first = as_far_as(old).control(count)
        shortest = as_far_as(min((old, first), key=lambda other: grown_at(new, other, self._scale)))
        return [*side_by_side([partial(shortest.control, nudge) for nudge in range(1, count)]), first]

    def by_strays(self) -> Behaviour | None:
        span = int(statistics.median(rows_of(old) for old, _ in self._tables)) - 1
        olds, news = ([profile_of(tables[side], span) for tables in self._tables] for side in (0, 1))
        controls = [[profile_of(control, span) for control in others] for others in self._controls]
        lean = stray(olds, news, controls, self._scale, span)
        if lean is None or self._unreached:
            return None
        return self._leaning(lean, [play.drift.seed for play in self._plays], span)

    def by_leaning(self, plays: Sequence[ProfiledPlay], span: int) -> Behaviour | None:
        news = [play.new for play in plays]
        found = leans([play.old for play in plays], news, self._scale, span)
        for nudge in LEANING_NUDGES:
            if found:
                controls = side_by_side([partial(play.control, nudge) for play in plays])
                found = [lean for lean in found if is_beyond(lean, news, controls, self._scale, span)]
        if found:
            return self._leaning(found[0], [play.seed for play in plays], span)
        self._evidence.append(f"nothing leans one way in {counted(len(plays), 'play')}")
        return None

    def by_following(self, follow: Callable[[float], Sequence[ComparedPlay]]) -> Behaviour | None:
        """`follow` plays NEW so that after each step it takes over those of OLD's floats that are within a share of
        its own. No gap grows then. This test can also show rounding."""
        followed = follow(self._scale.precision)
        excuse_leaps(followed)
        if (jump := real_change([play.drift for play in followed])) is not None:
            note = "rounding has grown by then; these are NEW's values when given OLD's last digits after each step"
            return resting_on(self._noted(note), jump.drift, jump.sized)
        if followed and not any(play.drift.has_grown for play in followed):
            return self._noted("rounding is shown: given OLD's last digits after each step, NEW stays with OLD")
        followed = follow(FULL_GROWTH)
        found = [(play, lean) for play in followed if (lean := leaning_step(*play.tables(), self._scale))]
        if len(found) < 2:
            return None
        play, (field, step) = min(found, key=lambda pair: pair[1][1])
        note = "given OLD's state after each step, NEW's next step still differs one way; these are its values"
        return self._changed(play.drift, Excess(step, field, True), note)

    def unchanged(self) -> Behaviour:
        """After tests that showed no change."""
        if self._unreached is None:
            return self._noted(f"rounding is shown: {', and '.join(self._evidence)}")
        return not_shown(self._behaviour, f"no disturbance of NEW's last digits reaches {self._unreached}")

    def _noted(self, note: str) -> Behaviour:
        return replace(self._behaviour, notes=(*self._behaviour.notes, note))

    def _changed(self, drift: Drift, beyond: Excess, note: str) -> Behaviour:
        wide = [sized for sized in drift.gaps if not sized.is_rounding]
        root = keys_of(beyond.field)[0]
        sized = next((sized for sized in wide if sized.step >= beyond.step and sized.root == root), wide[0])
        return resting_on(self._noted(note), drift, sized)

    def _leaning(self, lean: Lean, seeds: Sequence[int], span: int) -> Behaviour:
        seed, detail = seeds[int(abs(lean.gaps).argmax())], lean.describe(span)
        changed = replace(self._behaviour, verdict=Change.CHANGED, detail=detail, values=(), others=())
        return replace(changed, seed=seed, step=lean.first_step(span), field=lean.field)


def not_shown(behaviour: Behaviour, reason: str) -> Behaviour:
    detail = f"{behaviour.detail}, and the gap grows. Rounding could not be shown, as {reason}"
    return replace(behaviour, verdict=Change.INCONCLUSIVE, detail=detail, unjudged=True)


def needs_settling(behaviour: Behaviour, drifts: Sequence[Drift]) -> bool:
    return behaviour.verdict is Change.ROUNDING and any(drift.has_grown for drift in drifts)

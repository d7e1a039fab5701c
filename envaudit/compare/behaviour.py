"""Plays the same stored actions in two stacks, each play on a new instance in a process of its own."""

from dataclasses import dataclass, replace
from functools import partial

from envaudit.compare.drift import Drift, measure_drift
from envaudit.compare.failures import Unjudged, not_replaying, of_probes, require_judgeable
from envaudit.compare.judging import at, judge
from envaudit.core import protocol
from envaudit.core.threads import together
from envaudit.running.rolling import BaseRoller
from envaudit.running.session import Session, Subject
from envaudit.running.settings import Settings
from envaudit.store.comparison import Behaviour, Change, Spot
from envaudit.trajectory.difference import Difference, Form
from envaudit.trajectory.numbers import scale_of
from envaudit.trajectory.play import Play
from envaudit.trajectory.rollout import Side
from envaudit.trajectory.variety import newly_constant, unmoved_fields

FURTHER_SEEDS, FURTHER_STEPS = range(100, 112), 300
"""Once rounding has grown, a play shows nothing more. These single episodes each start free of it."""
_GLANCE_STEPS = 20
_ACTING = ("action_space", "agents", "api")

Roller = BaseRoller[Settings]


@dataclass(frozen=True)
class Examined:
    behaviour: Behaviour
    play: Play | None = None
    """What both sides can play, for measuring their costs."""


@dataclass(frozen=True)
class _Duel:
    old: Side
    new: Side


def examine(session: Session[Settings], old: Subject, new: Subject) -> Examined:
    try:
        return _Examiner(session, old, new).run()
    except Unjudged as error:
        return Examined(Behaviour(Change.INCONCLUSIVE, str(error), unjudged=True))


def draw(roller: Roller, hash_seed: int, play: Play, **arguments: int) -> Side:
    """A play with new actions. A policy or a custom space may disturb the environment, so theirs is played again."""
    side = roller.roll(f"gen seed={play.seed}", hash_seed, [play], **arguments).last
    require_judgeable(side.rollout.failure)
    if side.rollout.facts.get("ran_foreign_code") and side.trajectory.complete:
        return roller.roll(f"replay seed={play.seed}", hash_seed, [side.play]).last
    return side


def unsteadiness(roller: Roller, side: Side, hash_seeds: tuple[int, ...], steps: int) -> str | None:
    """How the start of a play differs in other interpreters of the same stack, if it does."""
    if side.rollout.failure is not None and not side.raised:  # a hang or a death is not waited for twice
        steps = min(steps, max(0, side.trajectory.steps - 1))
    play = side.play.cut(steps)
    for again in together([partial(roller.roll, f"replay seed={play.seed}", each, [play]) for each in hash_seeds]):
        if difference := roller.part(side, again.last):
            gap, place = difference.gap, f"seed {play.seed}, step {difference.step}"
            return f"{place}: {gap.field} is {gap.left} in one process, {gap.right} in another"
    return None


class _Examiner:
    def __init__(self, session: Session[Settings], old: Subject, new: Subject) -> None:
        self._session, self._subjects = session, (old, new)
        self._old, self._new = (BaseRoller(session, replace(s, closes=False, keeps_floats=True)) for s in (old, new))

    def run(self) -> Examined:
        probes = together([partial(self._session.run, subject, "probe", 1) for subject in self._subjects])
        settled = of_probes(probes[0].failure, probes[1].failure)
        if settled is not None:
            return Examined(settled)
        self._declared = probes[0].facts.get("declared", {}), probes[1].facts.get("declared", {})
        pairs = protocol.HASH_SEED_PAIRS
        duels = together([partial(self._duel, Play(seed, protocol.REPLAY_STEPS), *pairs[seed]) for seed in pairs])
        self._scale = scale_of(duel.old.trajectory for duel in duels)
        drifts = list(map(self._drift, duels))
        suspects = [duel for duel, drift in zip(duels, drifts, strict=True) if drift.calls or _has_failure(duel)]
        behaviour = self._unsteady(suspects, duels[0])
        if behaviour is None:
            if judge(drifts, *self._declared, self._old.leniency).verdict is Change.ROUNDING and _has_grown(drifts):
                plays = [Play(seed, FURTHER_STEPS, rests=True) for seed in FURTHER_SEEDS]
                further = together([partial(self._duel, play, *pairs[0]) for play in plays])
                duels, drifts = [*duels, *further], [*drifts, *map(self._drift, further)]
            behaviour = self._with_failures(self._judged(duels, drifts), duels)
        return Examined(behaviour, _common_play(duels[0]))

    def _duel(self, play: Play, our_hash_seed: int, their_hash_seed: int) -> _Duel:
        old = draw(self._old, our_hash_seed, play)
        new = self._new.roll(f"replay seed={play.seed}", their_hash_seed, [old.play]).last
        require_judgeable(new.rollout.failure)
        return _Duel(old, new)

    def _drift(self, duel: _Duel) -> Drift:
        return measure_drift(duel.old.trajectory, duel.new.trajectory, self._scale, self._old.leniency)

    def _unsteady(self, suspects: list[_Duel], first: _Duel) -> Behaviour | None:
        """A difference counts only if each side repeats itself, in the other's kind of interpreter and in two more.

        Where the sides agree, each has shown that the other replays; a glance rules out a lucky pair of hash seeds.
        """

        def of_side(roller: Roller, sides: list[Side], others: list[Side], fallback: Side) -> str | None:
            if not sides:
                return unsteadiness(roller, fallback, protocol.TIMING_HASH_SEEDS, _GLANCE_STEPS)
            for number, (side, other) in enumerate(zip(sides, others, strict=True)):
                hash_seeds = (other.rollout.hash_seed, *(protocol.SPOT_HASH_SEEDS[-2:] if number == 0 else ()))
                if found := unsteadiness(roller, side, hash_seeds, protocol.REPLAY_STEPS):
                    return found
            return None

        olds, news = [duel.old for duel in suspects], [duel.new for duel in suspects]
        old, new = together(
            [partial(of_side, self._old, olds, news, first.old), partial(of_side, self._new, news, olds, first.new)]
        )
        return not_replaying(old, new) if old or new else None

    def _judged(self, duels: list[_Duel], drifts: list[Drift]) -> Behaviour:
        behaviour = judge(drifts, *self._declared, self._old.leniency)
        index = next((n for n, drift in enumerate(drifts) if drift.seed == behaviour.seed), None)
        if index is not None and behaviour.verdict is Change.CHANGED:
            if index >= len(protocol.SEEDS) and (unsteady := self._unsteady([duels[index]], duels[index])):
                return unsteady
            valued = self._with_values(behaviour, duels[index], drifts[index])
            if valued is None:
                return self._without(str(behaviour.field), duels, drifts)
            behaviour = valued
        olds, news = ([getattr(duel, side).trajectory for duel in duels] for side in ("old", "new"))
        if behaviour.verdict is Change.CHANGED:
            return replace(behaviour, became_constant=tuple(newly_constant(olds, news)))
        return replace(behaviour, unmoved=tuple(unmoved_fields(olds, self._scale.precision)))

    def _with_values(self, behaviour: Behaviour, duel: _Duel, drift: Drift) -> Behaviour | None:
        """Where only digests were kept, the step is played again for its element. None if that is rounding."""
        sized = next(each for each in drift.gaps if (each.step, each.gap.field) == (behaviour.step, behaviour.field))
        if sized.gap.form is not Form.DIGEST:
            return behaviour
        difference = Difference(sized.step, sized.is_reset, sized.gap)
        again = self._drift(_Duel(self._old.again(duel.old, difference), self._new.again(duel.new, difference)))
        found = next((each for each in again.gaps if (each.step, each.root) == (sized.step, sized.root)), sized)
        spot = Spot(drift.seed, found.step, found.gap.field, found.gap.left, found.gap.right, found.size)
        if found.is_rounding:
            return None
        is_first = behaviour.first is not None and behaviour.first.step == spot.step
        return at(replace(behaviour, first=spot) if is_first else behaviour, spot, found.is_reset)

    def _without(self, field: str, duels: list[_Duel], drifts: list[Drift]) -> Behaviour:
        """The other fields can still show a change. If they do not, nothing can be said."""
        calls = ([[sized for sized in call if sized.gap.field != field] for call in drift.calls] for drift in drifts)
        rest = self._judged(
            duels, [replace(d, calls=list(filter(None, c))) for d, c in zip(drifts, calls, strict=True)]
        )
        detail = f"{field} first differs by rounding, and is too large to follow; --ignore or --tolerance can settle it"
        return rest if rest.verdict is Change.CHANGED else Behaviour(Change.INCONCLUSIVE, detail, unjudged=True)

    def _with_failures(self, behaviour: Behaviour, duels: list[_Duel]) -> Behaviour:
        """Once the sides have parted, OLD's actions need not fit NEW: then NEW's own actions decide."""
        failing = [duel for duel in duels if _has_failure(duel)]
        for duel in failing:
            if duel.old.rollout.failure is None:
                has_parted = self._drift(duel).calls or any(text.startswith(_ACTING) for text in behaviour.declared)
                side = self._own(duel) if has_parted and duel.new.raised else duel.new
                if side.rollout.failure is not None:
                    return _failed(behaviour, Change.BROKEN, "", side)
        old_failing = [duel for duel in failing if duel.old.rollout.failure is not None]
        if behaviour.verdict is Change.CHANGED or not old_failing:
            return behaviour
        for duel in old_failing:
            side = duel.new if duel.new.rollout.failure else self._own(duel)
            if side.rollout.failure is not None:
                return _failed(behaviour, Change.INCONCLUSIVE, "it fails on both sides; on NEW: ", side)
        return _failed(behaviour, Change.FIXED, "OLD failed: ", old_failing[0].old)

    def _own(self, duel: _Duel) -> Side:
        return draw(self._new, duel.new.rollout.hash_seed, Play(duel.old.trajectory.seed, protocol.REPLAY_STEPS))


def _has_grown(drifts: list[Drift]) -> bool:
    return not all(sized.is_rounding for drift in drifts for sized in drift.gaps)


def _has_failure(duel: _Duel) -> bool:
    return bool(duel.old.rollout.failure or duel.new.rollout.failure)


def _failed(behaviour: Behaviour, verdict: Change, words: str, side: Side) -> Behaviour:
    assert side.rollout.failure is not None
    seed, step = side.trajectory.seed, len(side.trajectory.actions)
    detail = words + side.rollout.failure.message
    return replace(behaviour, verdict=verdict, detail=detail, seed=seed, step=step, field=None, values=(), unmoved=())


def _common_play(duel: _Duel) -> Play | None:
    return None if _has_failure(duel) else duel.old.play

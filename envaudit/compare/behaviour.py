"""Plays the same stored actions in two stacks, each play on a new instance in a process of its own."""

from dataclasses import dataclass, replace
from functools import partial

from envaudit.compare.drift import Drift, measure_drift
from envaudit.compare.failures import Unsteadiness, of_probes
from envaudit.compare.judging import at, judge, with_coverage
from envaudit.compare.playing import (
    FURTHER_HASH_SEEDS,
    SideRunner,
    Unjudged,
    draw,
    following,
    nudged,
    repeats,
    require_judgeable,
    runner_of,
    states_of,
)
from envaudit.compare.results import Behaviour, Change, Spot
from envaudit.compare.rounding.leaning import Profile, profile_of
from envaudit.compare.rounding.settling import MANY_SEEDS, Sample, Settler, Witness, in_small_values, needs_settling
from envaudit.compare.rounding.tables import Table, table_of
from envaudit.core import protocol
from envaudit.core.threads import side_by_side, together
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.trajectory.difference import Difference, Form
from envaudit.trajectory.numbers import scale_of
from envaudit.trajectory.play import Play
from envaudit.trajectory.rollout import Side
from envaudit.trajectory.steadiness import WHOLE, Pair, survey
from envaudit.trajectory.variety import newly_constant
from envaudit.worker.jobs.probe import ProbeJob

FURTHER_SEEDS, FURTHER_STEPS = MANY_SEEDS[:12], 300
"""Once rounding has grown, a play shows no jump. These single episodes each start free of it."""
_GLANCE_STEPS = 20
_MOST_ROUNDS = 4
_ACTING = ("action_space", "agents", "api")


@dataclass(frozen=True)
class Examined:
    behaviour: Behaviour
    play: Play | None = None
    """What both sides can play, for measuring their costs."""


@dataclass(frozen=True)
class _Duel:
    old: Side
    new: Side
    drift: Drift


class _NotSteady(Exception):
    """A side differs from itself, in something that was still compared."""


def examine(session: Session[Settings], old: Subject, new: Subject) -> Examined:
    try:
        return _Examiner(session, old, new).run()
    except Unjudged as error:
        return Examined(Behaviour(Change.INCONCLUSIVE, str(error), unjudged=True))


class _Examiner:
    def __init__(self, session: Session[Settings], old: Subject, new: Subject) -> None:
        self._session, self._subjects = session, (old, new)
        self._old, self._new = runner_of(session, old), runner_of(session, new)
        self._unsteadiness = Unsteadiness()
        self._common: Play | None = None

    def run(self) -> Examined:
        probes = together([partial(self._session.run, subject, ProbeJob(), 1) for subject in self._subjects])
        settled = of_probes(probes[0].failure, probes[1].failure)
        if settled is not None:
            return Examined(settled)
        self._declared = probes[0].facts.declared, probes[1].facts.declared
        for _ in range(_MOST_ROUNDS):
            try:
                return Examined(self._unsteadiness.applied_to(self._round()), self._common)
            except _NotSteady:
                if (remainder := self._unsteadiness.remainder) is None:
                    break
                self._old, self._new = (replace(runner, remainder=remainder) for runner in (self._old, self._new))
        return Examined(self._unsteadiness.behaviour(), self._common)

    def _round(self) -> Behaviour:
        plays = [Play(seed, self._old.replay_steps) for seed in protocol.SEEDS]
        if self._old.remainder.steps is None:
            plays[0] = replace(plays[0], most_steps=protocol.EPISODE_STEPS)
        sides = together([partial(self._sides, play, *protocol.HASH_SEED_PAIRS[play.seed]) for play in plays])
        self._scale = scale_of(old.trajectory for old, _ in sides)
        duels = [self._duel(*pair) for pair in sides]
        if self._old.remainder == WHOLE and not _has_failure(duels[0]):
            self._common = duels[0].old.play.cut(protocol.REPLAY_STEPS)
        self._require_steady([duel for duel in duels if duel.drift.calls or _has_failure(duel)], duels[0])
        behaviour = in_small_values(self._judged(duels), list(map(self._witness, duels)), self._scale)
        if needs_settling(behaviour, [duel.drift for duel in duels]):
            steps = min(FURTHER_STEPS, self._old.replay_steps)
            further = [Play(seed, steps, rests=True) for seed in FURTHER_SEEDS]
            duels += [self._duel(*pair) for pair in together([partial(self._sides, play) for play in further])]
            behaviour = self._judged(duels)
        behaviour = self._with_failures(behaviour, duels)
        if needs_settling(behaviour, [duel.drift for duel in duels]):
            behaviour = self._settled(behaviour, duels)
        if behaviour.verdict in (Change.BROKEN, Change.FIXED):
            return behaviour
        return self._described(behaviour, duels)

    def _sides(self, play: Play, our_hash_seed: int = 1, their_hash_seed: int = 2) -> Pair:
        old = draw(self._old, our_hash_seed, play)
        new = self._new.play(f"replay seed={play.seed}", their_hash_seed, [old.play]).last
        require_judgeable(new.rollout.failure)
        return old, new

    def _duel(self, old: Side, new: Side) -> _Duel:
        return _Duel(old, new, measure_drift(old.trajectory, new.trajectory, self._scale, self._old.leniency))

    def _require_steady(self, suspects: list[_Duel], first: _Duel) -> None:
        """A difference counts only if each side repeats itself, in the other's kind of interpreter and in two more.

        Where the sides agree, each has shown that the other replays; a glance rules out a lucky pair of hash seeds.
        """

        def of_side(runner: SideRunner, sides: list[Side], others: list[Side], fallback: Side) -> list[Pair]:
            if not sides:
                return repeats(runner, fallback, protocol.TIMING_HASH_SEEDS, _GLANCE_STEPS)
            pairs = repeats(runner, sides[0], FURTHER_HASH_SEEDS)
            for side, other in zip(sides, others, strict=True):
                pairs += repeats(runner, side, [other.rollout.hash_seed])
            return pairs

        olds, news = [duel.old for duel in suspects], [duel.new for duel in suspects]
        old_pairs, new_pairs = together(
            [partial(of_side, self._old, olds, news, first.old), partial(of_side, self._new, news, olds, first.new)]
        )
        asked, known = replace(self._old, remainder=WHOLE).leniency, self._old.remainder
        on_old = survey(old_pairs, asked, known)
        on_new = survey(new_pairs, asked, on_old.remainder or known)
        if on_old.found or on_new.found:
            is_shared = any(self._new.part(*pair) for pair in new_pairs)
            self._unsteadiness.add(on_old, on_new, is_shared)
            raise _NotSteady

    def _judged(self, duels: list[_Duel]) -> Behaviour:
        return judge([duel.drift for duel in duels], *self._declared, self._old.leniency)

    def _settled(self, behaviour: Behaviour, duels: list[_Duel]) -> Behaviour:
        """Of a gap that has grown without a jump."""
        settler = Settler(behaviour, list(map(self._witness, duels)), self._scale)
        if changed := settler.against_controls():
            return changed
        main = duels[: len(protocol.SEEDS)]
        states = together([partial(states_of, self._old, duel.old) for duel in main])

        def follow(share: float) -> list[Witness]:
            calls = [
                partial(following, self._new, d.new, s, share, self._scale) for d, s in zip(main, states, strict=True)
            ]
            # A verdict's values are those of these plays.
            duels[: len(main)] = [self._duel(duel.old, new) for duel, new in zip(main, together(calls), strict=True)]
            return list(map(self._witness, duels[: len(main)]))

        if settled := settler.by_following(follow):
            return settled
        first = duels[0].old.trajectory
        span = next(iter(first.endings), self._old.replay_steps)
        plays = [Play(seed, max(span, self._old.replay_steps), rests=True) for seed in MANY_SEEDS]
        samples = side_by_side([partial(self._sample, play, span) for play in plays])
        return settler.by_leaning(samples, span) or settler.unchanged()

    def _table(self, side: Side) -> Table:
        return table_of(side.trajectory, self._old.leniency)

    def _control(self, play: Play, nudge: int) -> Table:
        return table_of(nudged(self._new, play, nudge, self._scale), self._old.leniency)

    def _witness(self, duel: _Duel, steps: int = protocol.EPISODE_STEPS) -> Witness:
        def tables() -> tuple[Table, Table]:
            return self._table(duel.old), self._table(duel.new)

        control = partial(self._control, duel.old.play.cut(steps))
        return Witness(duel.drift, tables, control, cut=partial(self._witness, duel))

    def _sample(self, play: Play, span: int) -> Sample:
        def control(nudge: int) -> Profile:
            return profile_of(self._control(played, nudge), span)

        old, new = self._sides(play)
        # OLD's episode may end first, and NEW has no actions beyond it; so both are cut at the first end of either.
        played, rows = old.play, 1 + min(new.trajectory.endings[:1] or [new.trajectory.steps])
        tables = ({field: column[:rows] for field, column in self._table(side).items()} for side in (old, new))
        ours, theirs = (profile_of(table, span) for table in tables)
        return Sample(play.seed, ours, theirs, control)

    def _described(self, behaviour: Behaviour, duels: list[_Duel]) -> Behaviour:
        olds, news = [duel.old.trajectory for duel in duels], [duel.new.trajectory for duel in duels]
        index = next((n for n, duel in enumerate(duels) if duel.drift.seed == behaviour.seed), None)
        if behaviour.verdict is Change.ROUNDING and index is not None:
            behaviour = self._with_values(behaviour, duels[index]) or behaviour
        if behaviour.verdict is not Change.CHANGED:
            return with_coverage(behaviour, olds, self._scale)
        if index is not None and behaviour.values:
            if index >= len(protocol.SEEDS):
                self._require_steady([duels[index]], duels[index])
            valued = self._with_values(behaviour, duels[index])
            if valued is None:
                return self._without(str(behaviour.field), duels)
            behaviour = valued
        return replace(behaviour, became_constant=tuple(newly_constant(olds, news)))

    def _with_values(self, behaviour: Behaviour, duel: _Duel) -> Behaviour | None:
        """Where only digests were kept, the step is played again for its element.

        None if that is rounding, in a value whose gap could not be followed.
        """
        place = (behaviour.step, behaviour.field)
        sized = next((sized for sized in duel.drift.gaps if (sized.step, sized.gap.field) == place), None)
        if sized is None or sized.gap.form is not Form.DIGEST:
            return behaviour
        difference = Difference(sized.step, sized.is_reset, sized.gap)
        again = self._duel(self._old.again(duel.old, difference), self._new.again(duel.new, difference)).drift
        found = next((each for each in again.gaps if (each.step, each.root) == (sized.step, sized.root)), sized)
        spot = Spot(again.seed, found.step, found.gap.field, found.gap.left, found.gap.right, found.size)
        if found.is_rounding and not sized.precision:
            return None
        is_first = behaviour.first is not None and behaviour.first.step == spot.step
        return at(replace(behaviour, first=spot) if is_first else behaviour, spot, found.is_reset)

    def _without(self, field: str, duels: list[_Duel]) -> Behaviour:
        """The other fields can still show a change. If they do not, nothing can be said."""
        duels = [replace(duel, drift=duel.drift.without(field)) for duel in duels]
        rest = self._described(self._judged(duels), duels)
        detail = f"{field} first differs by rounding, and is too large to follow; --ignore or --tolerance can settle it"
        return rest if rest.verdict is Change.CHANGED else Behaviour(Change.INCONCLUSIVE, detail, unjudged=True)

    def _with_failures(self, behaviour: Behaviour, duels: list[_Duel]) -> Behaviour:
        """Once the sides have parted, OLD's actions need not fit NEW: then NEW's own actions decide."""
        failing = [duel for duel in duels if _has_failure(duel)]
        for duel in failing:
            if duel.old.rollout.failure is None:
                has_parted = duel.drift.calls or any(text.startswith(_ACTING) for text in behaviour.declared)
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
        steps = max(protocol.REPLAY_STEPS, duel.old.play.steps)
        return draw(self._new, duel.new.rollout.hash_seed, Play(duel.old.trajectory.seed, steps))


def _has_failure(duel: _Duel) -> bool:
    return bool(duel.old.rollout.failure or duel.new.rollout.failure)


def _failed(behaviour: Behaviour, verdict: Change, words: str, side: Side) -> Behaviour:
    assert side.rollout.failure is not None
    seed, step = side.trajectory.seed, len(side.trajectory.actions)
    detail = words + side.rollout.failure.message
    return replace(behaviour, verdict=verdict, detail=detail, seed=seed, step=step, field=None, values=())

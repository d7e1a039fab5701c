"""Another stack as the reference. Both play the same actions, each play on a new instance in a process of its own."""

from dataclasses import dataclass, replace
from functools import partial

from envaudit.audit.cases import require_judgeable
from envaudit.audit.reset_options import plays_with_options
from envaudit.compare.drift import Drift, measure_drift
from envaudit.compare.judging import at, declared_changes, spot_of, with_coverage
from envaudit.compare.playing import FURTHER_HASH_SEEDS, draw, explored_plays, following, repeats, runner_of, states_of
from envaudit.compare.reference import DoesNotReplay, Reference, compare_with, failed, of_probes
from envaudit.compare.results import FOUND_PLAY, PLAY_WITH_OPTIONS, Behaviour, Change
from envaudit.compare.rounding.leaning import Profile, profile_of
from envaudit.compare.rounding.plays import ComparedPlay, ProfiledPlay
from envaudit.compare.rounding.settling import MANY_SEEDS
from envaudit.core import protocol
from envaudit.core.threads import side_by_side, together
from envaudit.runs.playing import PlayRunner
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.stacks.cache import content_key
from envaudit.trajectory.difference import Difference, Form
from envaudit.trajectory.numbers import newly_constant, scale_of
from envaudit.trajectory.play import Play, Side
from envaudit.trajectory.steadiness import WHOLE, Pair, steady_digest, survey
from envaudit.worker.jobs.probe import ProbeJob

FURTHER_SEEDS, FURTHER_STEPS = MANY_SEEDS[:12], 300
"""Once rounding has grown, a play shows no jump. These single episodes each start free of it."""
_GLANCE_STEPS = 20
_LEAST_COMMON_STEPS = 4
_ACTING = ("action_space", "agents", "api")


@dataclass(frozen=True)
class Examined:
    behaviour: Behaviour
    play: Play | None = None
    """What both sides can play, for measuring their costs."""


@dataclass(frozen=True, eq=False)
class _Played:
    """One play on both sides."""

    old: Side
    new: Side
    drift: Drift

    @property
    def has_failure(self) -> bool:
        return bool(self.old.rollout.failure or self.new.rollout.failure)

    def taken(self, most: int) -> Play | None:
        """What both sides took of it. Once they have parted, NEW may refuse one of OLD's actions as illegal."""
        if not self.has_failure:
            return self.old.play.cut(most)
        steps = min(most, self.drift.steps)
        is_refused = self.drift.calls and self.new.raised and not self.old.rollout.failure
        return self.old.play.cut(steps) if is_refused and steps >= _LEAST_COMMON_STEPS else None


def examine(session: Session[Settings], old: Subject, new: Subject, may_end_early: bool = False) -> Examined:
    """With `may_end_early`, equal random plays are enough. That is for the cause of a change which those have shown."""
    reference = _StackReference(session, old, new, may_end_early)
    behaviour = compare_with(reference)
    if behaviour.verdict is Change.CHANGED:
        behaviour = replace(behaviour, digests=reference.digests())
    return Examined(behaviour, None if behaviour.verdict is Change.BROKEN else reference.common_play)


class _StackReference(Reference):
    is_stored = False

    def __init__(self, session: Session[Settings], old: Subject, new: Subject, may_end_early: bool) -> None:
        super().__init__(runner_of(session, new), {})
        self._may_end_early = may_end_early
        self._old_runner = runner_of(session, old)
        self._subjects = old, new
        self._played: list[_Played] = []
        self._main_plays: list[Pair] = []
        self._failed_profiles: list[_Played] = []
        self._states: list[tuple[bytes, ...]] = []
        self.common_play: Play | None = None

    def probe(self) -> Behaviour | None:
        old, new = together([partial(self.runner.session.run, subject, ProbeJob(), 1) for subject in self._subjects])
        self.old_declared, self.new_declared = old.facts.declared, new.facts.declared
        return of_probes(old.failure, new.failure)

    def replay(self) -> None:
        plays = [Play(seed, self.runner.replay_steps) for seed in protocol.SEEDS]
        if self.runner.remainder.steps is None:
            plays[0] = replace(plays[0], most_steps=protocol.EPISODE_STEPS)
        pairs = together([partial(self._sides, play, *protocol.HASH_SEED_PAIRS[play.seed]) for play in plays])
        self.scale = scale_of(old.trajectory for old, _ in pairs)
        self._main_plays, self._played, self._states = pairs, [], []
        self._add(pairs)
        first = self._played[0]
        if self.runner.remainder == WHOLE:
            self.common_play = first.taken(protocol.REPLAY_STEPS)
        self._require_steady([played for played in self._played if played.drift.calls or played.has_failure], first)
        if self._may_end_early and not any(drift.calls for drift in self.drifts):
            return
        has_failure = any(played.has_failure for played in self._played)
        if not has_failure and self.judged(self.drifts).verdict is not Change.CHANGED:
            self._add_further_plays(first)

    def _add_further_plays(self, first: _Played) -> None:
        """Those with reset options, and those to the states that a search finds on OLD."""
        with_options = plays_with_options(self._old_runner, self.old_declared.get("api", ""), protocol.SEEDS)
        found = explored_plays(self._old_runner, [played.old for played in self._played])
        further = [
            self._measured(*pair) for pair in together([partial(self._sides, play) for play in (*with_options, *found)])
        ]
        is_exact = not any(drift.calls for drift in self.drifts)
        # A play that the search found on a used instance may be illegal on a new one. And its repeated actions make
        # contacts, at which rounding can leap, so where that is at work the play counts only while the states agree.
        further[len(with_options) :] = [
            played
            for played in further[len(with_options) :]
            if not played.old.rollout.failure and (is_exact or _do_states_agree(played.drift))
        ]
        self._main_plays += [(played.old, played.new) for played in further]
        self._add([(played.old, played.new) for played in further])
        if suspects := [played for played in further if played.drift.calls or played.has_failure]:
            self._require_steady(suspects, first)

    def add_plays(self) -> bool:
        steps = min(FURTHER_STEPS, self.runner.replay_steps)
        self._add(together([partial(self._sides, Play(seed, steps, rests=True)) for seed in FURTHER_SEEDS]))
        return True

    def with_failures(self, behaviour: Behaviour) -> Behaviour:
        """Once the sides have parted, OLD's actions need not fit NEW: then NEW's own actions decide."""
        for played in (*self._played, *sorted(self._failed_profiles, key=lambda played: played.drift.seed)):
            if played.has_failure and played.old.rollout.failure is None:
                has_parted = played.drift.calls or self._acts_in_another_way()
                side = self._with_own_actions(played) if has_parted and played.new.raised else played.new
                if side.rollout.failure is not None:
                    return failed(behaviour, side)
        old_failing = [played for played in self._played if played.old.rollout.failure is not None]
        if behaviour.verdict is Change.CHANGED or not old_failing:
            return behaviour
        for played in old_failing:
            side = played.new if played.new.rollout.failure else self._with_own_actions(played)
            if side.rollout.failure is not None:
                return failed(behaviour, side, Change.INCONCLUSIVE, "it fails on both sides; on NEW: ")
        return failed(behaviour, old_failing[0].old, Change.FIXED, "OLD failed: ")

    def followed(self, share: float) -> list[ComparedPlay]:
        main = self._played[: len(self._main_plays)]
        if not self._states:
            self._states = together([partial(states_of, self._old_runner, played.old) for played in main])

        def follow(played: _Played, states: tuple[bytes, ...]) -> _Played:
            return self._measured(played.old, following(self.runner, played.new, states, share, self.scale))

        again = together([partial(follow, *pair) for pair in zip(main, self._states, strict=True)])
        self._played[: len(main)] = again  # a verdict's values are those of these plays
        return list(map(self._compared, again))

    def profiled(self) -> tuple[list[ProfiledPlay], int]:
        steps = self.runner.replay_steps
        span = next(iter(self._played[0].old.trajectory.endings), steps)
        plays = [Play(seed, max(span, steps), rests=True) for seed in MANY_SEEDS]
        return side_by_side([partial(self._profiled, play, span) for play in plays]), span

    def described(self, behaviour: Behaviour) -> Behaviour:
        olds = [played.old.trajectory for played in self._played]
        news = [played.new.trajectory for played in self._played]
        of_seed = [played for played in self._played if played.drift.seed == behaviour.seed]
        showing = (played for played in of_seed if any(sized.step == behaviour.step for sized in played.drift.gaps))
        decisive = next(showing, of_seed[0] if of_seed else None)
        if decisive is not None and decisive in self._played[len(protocol.SEEDS) : len(self._main_plays)]:
            is_found = decisive.old.play.options is None
            behaviour = replace(behaviour, play=FOUND_PLAY if is_found else PLAY_WITH_OPTIONS)
        if behaviour.verdict is Change.ROUNDING and decisive is not None:
            behaviour = self._with_values(behaviour, decisive) or behaviour
        if behaviour.verdict is not Change.CHANGED:
            return with_coverage(behaviour, olds, self.scale)
        if decisive is not None and behaviour.values:
            if behaviour.seed in FURTHER_SEEDS:
                self._require_steady([decisive], decisive)
            valued = self._with_values(behaviour, decisive)
            if valued is None:
                return self._without(str(behaviour.field))
            behaviour = valued
        return replace(behaviour, became_constant=tuple(newly_constant(olds, news)))

    def digests(self) -> tuple[str, ...]:
        """Of what each side declares, and did in the main plays."""
        found = []
        for place, declared in enumerate((self.old_declared, self.new_declared)):
            plays = (steady_digest(pair[place].trajectory, self.runner.leniency) for pair in self._main_plays)
            found.append(content_key(ascii(sorted(declared.items())), *plays))
        return tuple(found)

    def _sides(self, play: Play, old_hash_seed: int = 1, new_hash_seed: int = 2) -> Pair:
        old = draw(self._old_runner, old_hash_seed, play)
        new = self.runner.play(f"replay seed={play.seed}", new_hash_seed, [old.play]).last
        require_judgeable(new.rollout.failure)
        return old, new

    def _measured(self, old: Side, new: Side) -> _Played:
        return _Played(old, new, measure_drift(old.trajectory, new.trajectory, self.scale, self.runner.leniency))

    def _add(self, pairs: list[Pair]) -> None:
        self._played += [self._measured(old, new) for old, new in pairs]
        self.drifts = [played.drift for played in self._played]
        self.plays = list(map(self._compared, self._played))

    def _require_steady(self, suspects: list[_Played], first: _Played) -> None:
        """A difference counts only if each side repeats itself, in the other's kind of interpreter and in two more.

        Where the sides agree, each has shown that the other replays; a glance rules out a lucky pair of hash seeds.
        """

        def of_side(runner: PlayRunner[Settings], sides: list[Side], others: list[Side], fallback: Side) -> list[Pair]:
            if not sides:
                return repeats(runner, fallback, protocol.TIMING_HASH_SEEDS, _GLANCE_STEPS)
            pairs = repeats(runner, sides[0], FURTHER_HASH_SEEDS)
            for side, other in zip(sides, others, strict=True):
                pairs += repeats(runner, side, [other.rollout.hash_seed])
            return pairs

        olds, news = [played.old for played in suspects], [played.new for played in suspects]
        of_old = partial(of_side, self._old_runner, olds, news, first.old)
        of_new = partial(of_side, self.runner, news, olds, first.new)
        old_pairs, new_pairs = together([of_old, of_new])
        asked, known = replace(self.runner, remainder=WHOLE).leniency, self.runner.remainder
        on_old = survey(old_pairs, asked, known)
        on_new = survey(new_pairs, asked, on_old.remainder or known)
        if on_old.found or on_new.found:
            is_shared = any(self.runner.part(*pair) for pair in new_pairs)
            self.unsteadiness.add(on_old, on_new, is_shared)
            if first.has_failure and self.common_play:  # beyond their first gap, chance may decide what is legal
                pairs = [pair for pair in (*old_pairs, *new_pairs) if pair[0].play.seed == first.drift.seed]
                partings = (self.runner.part(*pair) for pair in ((first.old, first.new), *pairs))
                self.common_play = first.taken(min((found.step for found in partings if found), default=0) - 1)
            if (remainder := self.unsteadiness.remainder) is not None:
                self._old_runner = replace(self._old_runner, remainder=remainder)
                self.runner = replace(self.runner, remainder=remainder)
            raise DoesNotReplay

    def _compared(self, played: _Played, steps: int = protocol.EPISODE_STEPS) -> ComparedPlay:
        old, new = played.old.trajectory, played.new.trajectory
        control = partial(self.control, played.old.play.cut(steps))
        cut = partial(self._compared, played)
        return ComparedPlay(played.drift, lambda: (self.table(old), self.table(new)), control, cut)

    def _profiled(self, play: Play, span: int) -> ProfiledPlay:
        old, new = self._sides(play)
        if new.rollout.failure is not None:
            self._failed_profiles.append(self._measured(old, new))
        # OLD's episode may end first, and NEW has no actions beyond it; so both are cut at the first end of either.
        rows = 1 + next(iter(new.trajectory.endings), new.trajectory.steps)
        control = partial(self.control, old.play)

        def profile(side: Side) -> Profile:
            return profile_of({field: column[:rows] for field, column in self.table(side.trajectory).items()}, span)

        return ProfiledPlay(play.seed, profile(old), profile(new), lambda nudge: profile_of(control(nudge), span))

    def _with_values(self, behaviour: Behaviour, played: _Played) -> Behaviour | None:
        """Where only digests were kept, the step is played again for its element.

        None if that is rounding, in a value whose gap could not be followed.
        """
        place = (behaviour.step, behaviour.field)
        sized = next((sized for sized in played.drift.gaps if (sized.step, sized.gap.field) == place), None)
        if sized is None or sized.gap.form is not Form.DIGEST:
            return behaviour
        difference = Difference(sized.step, sized.is_reset, sized.gap)
        old, new = self._old_runner.again(played.old, difference), self.runner.again(played.new, difference)
        again = self._measured(old, new).drift
        found = next((whole for whole in again.gaps if (whole.step, whole.root) == (sized.step, sized.root)), sized)
        if found.is_rounding and not sized.precision:
            return None
        spot = spot_of(again, found)
        if behaviour.first is not None and behaviour.first.step == spot.step:
            behaviour = replace(behaviour, first=spot)
        return at(behaviour, spot, found.is_reset)

    def _without(self, field: str) -> Behaviour:
        """The other fields can still show a change. If they do not, nothing can be said."""
        self._played = [replace(played, drift=played.drift.without(field)) for played in self._played]
        rest = self.described(self.judged([played.drift for played in self._played]))
        detail = f"{field} first differs by rounding, and is too large to follow; --ignore or --tolerance can settle it"
        return rest if rest.verdict is Change.CHANGED else Behaviour(Change.INCONCLUSIVE, detail, unjudged=True)

    def _acts_in_another_way(self) -> bool:
        sides = (self.old_declared, self.new_declared)
        old, new = ({name: text for name, text in side.items() if name.startswith(_ACTING)} for side in sides)
        real, _ = declared_changes(old, new, self.runner.leniency)
        return bool(real)

    def _with_own_actions(self, played: _Played) -> Side:
        steps = max(protocol.REPLAY_STEPS, played.old.play.steps)
        play = replace(played.old.play.bare, steps=steps, actions=None, rests=False)
        return draw(self.runner, played.new.rollout.hash_seed, play)


def _do_states_agree(drift: Drift) -> bool:
    return all(sized.is_rounding for sized in drift.gaps if sized.root == "observation")

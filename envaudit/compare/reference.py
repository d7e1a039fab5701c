"""The one comparison of a target with a reference, which is another stack, a pin or a data set.

The reference is called OLD, and the target NEW. `compare_with` takes the same steps for each kind of reference: it
probes the target, replays OLD's actions on it, leaves out what does not replay, judges the gaps, and settles whether
a gap that has grown is rounding. A `Reference` supplies the plays for those steps.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from envaudit.audit.cases import CannotJudge, require_judgeable
from envaudit.compare.drift import Drift
from envaudit.compare.judging import judge
from envaudit.compare.playing import FURTHER_HASH_SEEDS, nudged, repeats
from envaudit.compare.results import Behaviour, Change
from envaudit.compare.rounding.controls import MOST_PLAYS, small_change, small_levels
from envaudit.compare.rounding.leaps import excuse_leaps
from envaudit.compare.rounding.plays import ComparedPlay, ProfiledPlay
from envaudit.compare.rounding.settling import RoundingTests, needs_settling
from envaudit.compare.rounding.tables import Table, table_of
from envaudit.core.jobs import Ending, Failure
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.trajectory.numbers import Scale
from envaudit.trajectory.play import Play, Side
from envaudit.trajectory.record import Trajectory
from envaudit.trajectory.steadiness import WHOLE, Remainder, Survey, survey
from envaudit.worker.jobs.probe import ProbeJob

MOST_ROUNDS = 4
"""Of playing, each without what the one before found not to replay."""


class DoesNotReplay(Exception):
    """A side differs from itself in something that was still compared. The comparison starts again with the rest."""


class Reference(ABC):
    """Only `replay` must be given. The other steps have what suits a stored reference, and are in their order here."""

    is_stored = True
    """OLD cannot be played again."""
    probe_hash_seed = 1
    scale: Scale

    def __init__(self, runner: PlayRunner[Settings], declared: Mapping[str, str]) -> None:
        self.runner = runner
        """NEW's."""
        self.old_declared = declared
        self.new_declared: Mapping[str, str] = {}
        self.unsteadiness = Unsteadiness()
        self.drifts: list[Drift] = []
        self.plays: list[ComparedPlay] = []
        """Those of the drifts that the tests of rounding can play again."""

    def probe(self) -> Behaviour | None:
        """Learns what NEW declares. Returns a verdict only if there is nothing to play."""
        reply = self.runner.session.run(self.runner.subject, ProbeJob(), self.probe_hash_seed)
        self.new_declared = reply.facts.declared
        return of_probes(None, reply.failure)

    @abstractmethod
    def replay(self) -> Behaviour | None:
        """Plays OLD's actions on NEW, and sets `scale`, `drifts` and `plays`. Returns a verdict only if it is final."""

    def with_small_values(self, behaviour: Behaviour) -> Behaviour:
        """Looks for what the drifts are too coarse to show: a change in an element that is small beside the others."""
        if behaviour.verdict is not Change.ROUNDING:
            return behaviour
        plays = self.plays[:MOST_PLAYS]
        tables = [play.tables() for play in plays]
        olds = [small_levels(old, self.scale) for old, _ in tables]
        news = [new for _, new in tables]
        return small_change(behaviour, olds, news, [play.control for play in plays]) or behaviour

    def add_plays(self) -> bool:
        """Adds plays that start free of grown rounding, and says whether it could."""
        return False

    def with_failures(self, behaviour: Behaviour) -> Behaviour:
        """Judges the plays that failed, unless `replay` has. It is asked again for those of `profiled`."""
        return behaviour

    def followed(self, share: float) -> list[ComparedPlay]:
        """The plays again, with NEW taking over OLD's state after each step. Empty where that state is not known."""
        return []

    def profiled(self) -> tuple[list[ProfiledPlay], int] | None:
        """Many plays in which to seek a lean, and the steps that their profiles span."""
        return None

    def described(self, behaviour: Behaviour) -> Behaviour:
        """Adds the values that differ, or what the plays did not reach."""
        return behaviour

    # What the steps share.

    def leave_out_unsteady(self, sides: Iterable[Side], is_known_to_replay: bool) -> Remainder | None:
        """Plays these of NEW in other interpreters. Returns what is left to compare, if that has become less."""
        pairs = [pair for side in sides for pair in repeats(self.runner, side, FURTHER_HASH_SEEDS)]
        surveyed = survey(pairs, replace(self.runner, remainder=WHOLE).leniency, self.runner.remainder)
        if not surveyed.found:
            return None
        self.unsteadiness = Unsteadiness(surveyed.remainder, None, surveyed.found[0].describe(), is_known_to_replay)
        if surveyed.remainder is None or surveyed.remainder.steps is not None:  # stored plays are not cut short
            self.unsteadiness.remainder = None
            raise DoesNotReplay
        return surveyed.remainder

    def judged(self, drifts: Sequence[Drift]) -> Behaviour:
        excuse_leaps(self.plays)
        return judge(drifts, self.old_declared, self.new_declared, self.runner.leniency)

    def table(self, trajectory: Trajectory) -> Table:
        return table_of(trajectory, self.runner.leniency)

    def control(self, play: Play, nudge: int) -> Table:
        return self.table(nudged(self.runner, play, nudge, self.scale))


def compare_with(reference: Reference) -> Behaviour:
    try:
        if (probed := reference.probe()) is not None:
            return probed
        for _ in range(MOST_ROUNDS):
            try:
                behaviour = reference.replay() or _of_plays(reference)
                return reference.unsteadiness.applied_to(behaviour)
            except DoesNotReplay:
                if reference.unsteadiness.remainder is None:
                    break
        return reference.unsteadiness.behaviour()
    except CannotJudge as error:
        return Behaviour(Change.INCONCLUSIVE, str(error), unjudged=True)


def _of_plays(reference: Reference) -> Behaviour:
    behaviour = reference.with_small_values(reference.judged(reference.drifts))
    if needs_settling(behaviour, reference.drifts) and reference.add_plays():
        behaviour = reference.judged(reference.drifts)
    behaviour = reference.with_failures(behaviour)
    if needs_settling(behaviour, reference.drifts):
        behaviour = _settled(reference, behaviour)
    return behaviour if behaviour.verdict in (Change.BROKEN, Change.FIXED) else reference.described(behaviour)


def _settled(reference: Reference, behaviour: Behaviour) -> Behaviour:
    """Of a gap that has grown without a jump."""
    tests = RoundingTests(behaviour, reference.plays, reference.scale)
    settled = tests.against_controls() or tests.by_following(reference.followed)
    if settled is None and reference.is_stored:  # it may have too few plays for a lean to show
        settled = tests.by_strays()
    if settled is None and (profiled := reference.profiled()) is not None:
        settled = reference.with_failures(tests.by_leaning(*profiled) or tests.unchanged())
    return settled or tests.unchanged()


def failed(behaviour: Behaviour, side: Side, verdict: Change = Change.BROKEN, words: str = "") -> Behaviour:
    """A verdict that rests on the failure of this play."""
    failure, seed, step = side.rollout.failure, side.trajectory.seed, len(side.trajectory.actions)
    assert failure is not None
    error_type = failure.error_type if verdict is Change.BROKEN else ""
    behaviour = replace(behaviour, verdict=verdict, detail=words + failure.message, error_type=error_type)
    return replace(behaviour, seed=seed, step=step, field=None, values=())


def of_probes(old: Failure | None, new: Failure | None) -> Behaviour | None:
    """The verdict, where the probes settle it."""
    if old is None and new is not None and _is_absent(new):
        return Behaviour(Change.REMOVED, new.message)
    if new is None and old is not None and _is_absent(old):
        return Behaviour(Change.ADDED, f"on OLD, {old.message}")
    require_judgeable(old)
    require_judgeable(new)
    if new is None:
        if old is not None and old.lacks_something:
            return Behaviour(Change.INCONCLUSIVE, f"it cannot run on OLD: {_words(old)}")
        # An environment that only failed to close can still be played, and may have changed as well.
        return None if old is None or old.stage == "close" else Behaviour(Change.FIXED, f"OLD failed {_words(old)}")
    if old is None or (old.stage == "close" and new.stage != "close"):
        return Behaviour(Change.BROKEN, _words(new), error_type=new.error_type)
    if new.stage == "close":
        return None if old.stage == "close" else of_probes(old, None)
    if old.lacks_something and new.lacks_something:
        return Behaviour(Change.INCONCLUSIVE, f"it cannot run on either side: {_words(new)}")
    return Behaviour(Change.INCONCLUSIVE, f"it fails on both sides; on NEW, {_words(new)}")


def _is_absent(failure: Failure) -> bool:
    """A module is there, and its factory is not."""
    return failure.ending is Ending.UNUSABLE and failure.stage == "import"


def _words(failure: Failure) -> str:
    if failure.lacks_something:
        return f"{failure.ending.value} ({failure.message})"
    place = "reset" if failure.stage == "play" else failure.stage
    return f"in {place or 'its process'}: {failure.message}"


@dataclass
class Unsteadiness:
    """How the sides differ from themselves, and what is left to compare."""

    remainder: Remainder | None = WHOLE
    old: str | None = None
    new: str | None = None
    is_regression: bool = False
    """NEW does not replay in something that OLD does."""

    def add(self, on_old: Survey, on_new: Survey, is_shared: bool) -> None:
        """`on_new` is of what is left of OLD. With `is_shared`, NEW also differs from itself where OLD does."""
        self.remainder = None if on_old.remainder is None else on_new.remainder
        if on_old.found:
            self.old = self.old or on_old.found[0].describe()
        if on_new.found and not self.is_regression:
            self.new = on_new.found[0].describe()
            self.is_regression = on_old.remainder is not None and on_old.remainder.lacks_only_info
        elif is_shared:
            self.new = self.new or self.old

    def behaviour(self) -> Behaviour:
        """To pass over an environment that has stopped replaying would hide a fault, so that is unjudged."""
        old = None if self.is_regression else self.old
        sides = tuple(side for side, how in (("old", old), ("new", self.new)) if how)
        where = "either side" if old and self.new else sides[0].upper()
        detail = f"it does not replay on {where}: {self.new or old}"
        return Behaviour(Change.INCONCLUSIVE, detail, unsteady=sides, unjudged=not old)

    def applied_to(self, behaviour: Behaviour) -> Behaviour:
        """A fault in the rest stands. A pass stands only if no more than info was left out."""
        remainder = self.remainder
        if remainder is None or remainder == WHOLE:
            return behaviour
        is_pass = behaviour.verdict in (Change.SAME, Change.ROUNDING)
        if is_pass and (self.is_regression or not remainder.lacks_only_info):
            return self.behaviour()
        note = f"compared {remainder.describe()}, as {self.behaviour().detail}"
        return replace(behaviour, left_out=remainder.left_out, notes=(*behaviour.notes, note))

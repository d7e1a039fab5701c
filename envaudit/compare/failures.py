"""What it means when a target cannot be made on one side, or does not replay there."""

from dataclasses import dataclass, replace

from envaudit.compare.playing import require_judgeable
from envaudit.compare.results import Behaviour, Change
from envaudit.core.jobs import Ending, Failure
from envaudit.trajectory.steadiness import WHOLE, Remainder, Survey

_NOT_RUN = (Ending.NEEDS_ARGUMENTS, Ending.NEEDS_DEPENDENCY)


def of_probes(old: Failure | None, new: Failure | None) -> Behaviour | None:
    """The verdict, where the probes settle it."""
    if old is None and new is not None and _is_absent(new):
        return Behaviour(Change.REMOVED, new.message)
    if new is None and old is not None and _is_absent(old):
        return Behaviour(Change.ADDED, f"on OLD, {old.message}")
    require_judgeable(old)
    require_judgeable(new)
    if new is None:
        if old is not None and old.ending in _NOT_RUN:
            return Behaviour(Change.INCONCLUSIVE, f"it cannot run on OLD: {_words(old)}")
        # An environment that only failed to close can still be played, and may have changed as well.
        return None if old is None or old.stage == "close" else Behaviour(Change.FIXED, f"OLD failed {_words(old)}")
    if old is None or (old.stage == "close" and new.stage != "close"):
        return Behaviour(Change.BROKEN, _words(new))
    if new.stage == "close":
        return None if old.stage == "close" else of_probes(old, None)
    if old.ending in _NOT_RUN and new.ending in _NOT_RUN:
        return Behaviour(Change.INCONCLUSIVE, f"it cannot run on either side: {_words(new)}")
    return Behaviour(Change.INCONCLUSIVE, f"it fails on both sides; on NEW, {_words(new)}")


def not_replaying(old: str | None, new: str | None) -> Behaviour:
    """From how each side differs from itself. To pass over one that has stopped replaying would hide a fault."""
    sides = ("old",) * bool(old) + ("new",) * bool(new)
    where = "either side" if old and new else sides[0].upper()
    return Behaviour(
        Change.INCONCLUSIVE, f"it does not replay on {where}: {new or old}", unsteady=sides, unjudged=not old
    )


@dataclass
class Unsteadiness:
    """How the sides differ from themselves, and what is left to compare."""

    remainder: Remainder | None = WHOLE
    old: str | None = None
    new: str | None = None
    has_begun: bool = False
    """NEW does not replay in something that OLD does."""

    def add(self, on_old: Survey, on_new: Survey, is_shared: bool = False) -> None:
        """`on_new` is of what is left of OLD. With `is_shared`, NEW also differs from itself where OLD does."""
        self.remainder = None if on_old.remainder is None else on_new.remainder
        if on_old.found:
            self.old = self.old or on_old.found[0].describe()
        if on_new.found and not self.has_begun:
            self.new = on_new.found[0].describe()
            self.has_begun = on_old.remainder is not None and on_old.remainder.lacks_only_info
        elif is_shared:
            self.new = self.new or self.old

    def behaviour(self) -> Behaviour:
        return not_replaying(None if self.has_begun else self.old, self.new)

    def applied_to(self, behaviour: Behaviour) -> Behaviour:
        """A fault in the rest stands. A pass stands only if no more than info was left out."""
        remainder = self.remainder
        if remainder is None or remainder == WHOLE:
            return behaviour
        is_pass = behaviour.verdict in (Change.SAME, Change.ROUNDING)
        if is_pass and (self.has_begun or not remainder.lacks_only_info):
            return self.behaviour()
        note = f"compared {remainder.describe()}, as {self.behaviour().detail}"
        return replace(behaviour, left_out=remainder.left_out, notes=(*behaviour.notes, note))


def _is_absent(failure: Failure) -> bool:
    """A module is there, and its factory is not."""
    return failure.ending is Ending.UNUSABLE and failure.stage == "import"


def _words(failure: Failure) -> str:
    if failure.ending in _NOT_RUN:
        return f"{failure.ending.value} ({failure.message})"
    return f"in {'reset' if failure.stage == 'play' else failure.stage or 'its process'}: {failure.message}"

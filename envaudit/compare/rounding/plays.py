"""The plays that a reference hands to the tests of rounding."""

from collections.abc import Callable
from dataclasses import dataclass

from envaudit.compare.drift import Drift
from envaudit.compare.rounding.leaning import Profile, profile_of
from envaudit.compare.rounding.tables import Table


@dataclass(frozen=True)
class ComparedPlay:
    """One play on both sides, as the tests of rounding need it."""

    drift: Drift
    tables: Callable[[], tuple[Table, Table]]
    """Of OLD and of NEW."""
    control: Callable[[int], Table]
    """Plays it on NEW again, with the nudge of this number."""
    cut: "Callable[[int], ComparedPlay] | None" = None
    """Gives one whose controls end after so many steps, where nothing needs the rest of them."""

    def profiled(self, span: int) -> "ProfiledPlay":
        old, new = (profile_of(table, span) for table in self.tables())
        return ProfiledPlay(self.drift.seed, old, new, lambda nudge: profile_of(self.control(nudge), span))


@dataclass(frozen=True)
class ProfiledPlay:
    """One of many plays, by its profiles."""

    seed: int
    old: Profile
    new: Profile
    control: Callable[[int], Profile]

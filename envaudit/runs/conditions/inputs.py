"""The user's files that some work has used, each in the state in which it found them."""

import os
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from envaudit.core.accesses import Use

UNSETTLED = "edited during the run"
"""A state that nothing ever has."""


class Kind(StrEnum):
    FILE = "file"
    LISTING = "listing"
    MODULE = "module"
    """Only those that were absent. One that is there is a file."""


class Input(NamedTuple):
    kind: Kind
    path: Path


@dataclass
class Inputs:
    states: dict[Input, str] = field(default_factory=dict)
    rewritten: set[Input] = field(default_factory=set)
    """Those that the work itself writes to. Each has the state in which it was left."""
    has_own_code: bool = False
    """A module came from the user's folders."""
    unseen: set[Use] = field(default_factory=set)
    """What ran that Python's hooks cannot look into."""

    def add(self, other: "Inputs") -> None:
        self.rewritten |= other.rewritten
        self.has_own_code |= other.has_own_code
        self.unseen |= other.unseen
        for used, state in other.states.items():
            if used not in self.states or used in other.rewritten:
                self.states[used] = state
            elif used not in self.rewritten and contradict(self.states[used], state):
                self.states[used] = UNSETTLED

    def moved(self, old: Path, new: Path) -> "Inputs":
        """The same names, as they are found from another working directory."""
        return Inputs(
            {
                Input(kind, Path(os.path.normpath(new / os.path.relpath(path, old)))): state
                for (kind, path), state in self.states.items()
            }
        )


def is_stamp(state: str) -> bool:
    """Whether it gives a file by its size and time, and not by its content."""
    return " bytes at " in state


def contradict(first: str, second: str) -> bool:
    """A stamp says nothing against a digest."""
    return UNSETTLED in (first, second) or (first != second and is_stamp(first) == is_stamp(second))

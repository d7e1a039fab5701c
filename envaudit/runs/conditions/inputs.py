"""The user's files that some work has used: the state in which it found each, and the state that each has now."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from envaudit.core.accesses import ABSENT, Use, has_module, stamp_of
from envaudit.runs.folder.kinds import LOG, RUNS
from envaudit.runs.folder.ledger import LEDGER
from envaudit.stacks.cache import cache_folder, content_key

UNSETTLED = "edited during the run"
"""A state that nothing ever has."""
_LARGE_BYTES = 8 << 20
"""The digests of such files are kept between runs, as a model's weights take long to read."""
_UNREADABLE = "unreadable"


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


def state_of(kind: Kind, path: Path) -> str:
    if kind is Kind.MODULE:
        return "there" if has_module(str(path)) else ABSENT
    stamp = stamp_of(path)
    try:
        if kind is Kind.LISTING and stamp != ABSENT:
            return content_key(*sorted(os.fsencode(entry.name) for entry in path.iterdir() if _is_users(entry)))
        return _digest(path) if is_stamp(stamp) else stamp
    except OSError:
        return _UNREADABLE


def holds(kind: Kind, path: Path, state: str) -> bool:
    return state == (stamp_of(path) if is_stamp(state) else state_of(kind, path))


def _is_users(entry: Path) -> bool:
    """Runs come and go, and so do the files of Python, git and editors."""
    is_passing = entry.name.startswith(".") or entry.name in ("__pycache__", RUNS.parts[0])
    return not (is_passing or os.path.exists(entry / LOG) or os.path.exists(entry / LEDGER))


def _digest(path: Path) -> str:
    status = path.stat()
    if status.st_size < _LARGE_BYTES:
        return _hashed(path)
    identity = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    kept = cache_folder() / "digests" / content_key(os.fsencode(path), repr(identity))
    with suppress(OSError):
        return os.readlink(kept)
    digest = _hashed(path)
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.symlink_to(digest)  # a link is made whole or not at all, also by two runs at once
    return digest


def _hashed(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]

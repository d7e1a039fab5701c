"""A trajectory: a seed, actions and outcomes, all encoded; and how trajectories lie in a journal."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from envaudit.core.frames import pack, unpack
from envaudit.trajectory import tags
from envaudit.trajectory.encoding import Encoder

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
INLINE_FIELD_FACTOR = 4
"""A field stands as its digest when its encoding is this many times the size at which an array does."""

BEGIN, ACTION, STEP, RESET, END = b"B", b"A", b"S", b"R", b"E"


class Outcome(NamedTuple):
    """What one call returned. Step 0 is the seeded reset; a later reset has the number of the step before it."""

    step: int
    is_reset: bool
    encoded: bytes


@dataclass(frozen=True)
class Trajectory:
    seed: int
    actions: tuple[bytes, ...]
    outcomes: tuple[Outcome, ...]
    complete: bool = True
    """False if the rollout failed; the last action may then have no outcome."""

    @property
    def steps(self) -> int:
        return self.outcomes[-1].step if self.outcomes else 0

    @property
    def episodes_ended(self) -> int:
        return sum(outcome.is_reset for outcome in self.outcomes[1:])

    @property
    def digest(self) -> str:
        digest = hashlib.sha256(b"".join(self.actions))
        for outcome in self.outcomes:
            digest.update(pack(RESET if outcome.is_reset else STEP, outcome.encoded))
        return digest.hexdigest()


def encode_outcome(encoder: Encoder, values: Iterable[Any]) -> bytes:
    """Encodes the five fields, in the order of FIELDS."""
    limit = encoder.inline_array_bytes * INLINE_FIELD_FACTOR
    fields = list(map(encoder.encode, values))
    joined = b"".join(fields)
    if len(joined) <= limit:
        return joined
    return b"".join([f if len(f) <= limit else pack(tags.LARGE, hashlib.sha256(f).digest()) for f in fields])


def read_trajectories(journal: bytes) -> list[Trajectory]:
    """The trajectories of a journal, the unfinished last one included."""
    found: list[tuple[int, list[bytes], list[Outcome]]] = []
    ended = 0
    actions: list[bytes] = []
    outcomes: list[Outcome] = []
    for tag, payload in unpack(journal):
        if tag == ACTION:
            actions.append(payload)
        elif tag in (STEP, RESET):
            outcomes.append(Outcome(len(actions), tag == RESET, payload))
        elif tag == BEGIN:
            actions, outcomes = [], []
            found.append((json.loads(payload), actions, outcomes))
        elif tag == END:
            ended += 1
    return [Trajectory(s, tuple(a), tuple(o), index < ended) for index, (s, a, o) in enumerate(found)]

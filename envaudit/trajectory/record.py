"""A trajectory: a seed, actions and outcomes, all encoded; and how trajectories lie in a journal."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from envaudit.core.frames import pack, pack_json, unpack
from envaudit.trajectory import tags
from envaudit.trajectory.encoding import INLINE_ARRAY_BYTES, Encoder

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
INLINE_FIELD_FACTOR = 4
"""A field stands as its digest when its encoding is this many times the size at which an array does."""
WHOLE_ARRAY_BYTES = 16 << 20
KEPT_FLOAT_BYTES = 128 << 10

BEGIN, ACTION, STEP, RESET, END = b"B", b"A", b"S", b"R", b"E"
STATE = b"L"
"""The frame of a journal that holds the floats of a leading play's state."""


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
    endings: tuple[int, ...] = ()
    """The step of each episode's end. A vector environment can end several at once, and resets them itself."""

    @property
    def steps(self) -> int:
        return self.outcomes[-1].step if self.outcomes else 0

    @property
    def digest(self) -> str:
        digest = hashlib.sha256(b"".join(self.actions))
        for outcome in self.outcomes:
            digest.update(pack(RESET if outcome.is_reset else STEP, outcome.encoded))
        return digest.hexdigest()


class OutcomeEncoder:
    """Encodes the five fields, in the order of FIELDS. Large values stand as digests, except in `whole_fields`."""

    def __init__(
        self, whole_fields: Collection[str] = (), keeps_floats: bool = False, sums_floats: bool = False
    ) -> None:
        self._brief = Encoder(inline_float_bytes=KEPT_FLOAT_BYTES if keeps_floats else 0, sums_floats=sums_floats)
        self._whole = Encoder(WHOLE_ARRAY_BYTES)
        self._encoders = [self._whole if field in whole_fields else self._brief for field in FIELDS]

    def encode(self, values: Iterable[Any]) -> bytes:
        fields = [encoder.encode(value) for encoder, value in zip(self._encoders, values)]
        joined = b"".join(fields)
        if len(joined) <= INLINE_ARRAY_BYTES * INLINE_FIELD_FACTOR:
            return joined
        return b"".join(map(self._shortened, self._encoders, fields))

    def _shortened(self, encoder: Encoder, field: bytes) -> bytes:
        if len(field) <= max(encoder.inline_array_bytes, encoder.inline_float_bytes) * INLINE_FIELD_FACTOR:
            return field
        encoder.has_digests = True
        return pack(tags.LARGE, hashlib.sha256(field).digest())

    @property
    def has_digests(self) -> bool:
        return self._brief.has_digests or self._whole.has_digests

    @property
    def unread(self) -> set[str]:
        return self._brief.unread | self._whole.unread


def frames_of(trajectory: Trajectory, most_bytes: float = math.inf) -> Iterator[bytes]:
    """As a worker writes it, call by call. One that does not fit is cut off, and reads back as unfinished."""
    yield pack_json(trajectory.seed, BEGIN)
    for outcome in trajectory.outcomes:
        action = b"" if outcome.is_reset else pack(ACTION, trajectory.actions[outcome.step - 1])
        frames = action + pack(RESET if outcome.is_reset else STEP, outcome.encoded)
        yield frames
        most_bytes -= len(frames)
        if most_bytes < 0:
            return
    if trajectory.complete:
        yield pack_json(trajectory.endings, END)


def read_trajectories(journal: bytes) -> list[Trajectory]:
    """The trajectories of a journal, the unfinished last one included."""
    found: list[Trajectory] = []
    seed: int | None = None
    actions: list[bytes] = []
    outcomes: list[Outcome] = []
    for tag, payload in unpack(journal):
        if tag == ACTION:
            actions.append(payload)
        elif tag in (STEP, RESET):
            outcomes.append(Outcome(len(actions), tag == RESET, payload))
        elif tag == BEGIN:
            seed, actions, outcomes = json.loads(payload), [], []
        elif tag == END and seed is not None:
            found.append(Trajectory(seed, tuple(actions), tuple(outcomes), endings=tuple(json.loads(payload))))
            seed = None
    if seed is not None:
        endings = tuple(outcome.step for outcome in outcomes[1:] if outcome.is_reset)
        found.append(Trajectory(seed, tuple(actions), tuple(outcomes), False, endings))
    return found

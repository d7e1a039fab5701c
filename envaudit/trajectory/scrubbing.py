"""Takes secrets and the home path out of the text in a trajectory, before it is stored."""

from __future__ import annotations

from dataclasses import replace

from envaudit.core.frames import pack, unpack
from envaudit.core.secrets import may_be_private, scrubbed
from envaudit.trajectory import tags
from envaudit.trajectory.record import Trajectory

_WITH_PARTS = (tags.LIST, tags.TUPLE, tags.SET, tags.DICT, tags.OBJECTS, tags.INSTANCE)


def without_private_text(trajectory: Trajectory) -> Trajectory:
    outcomes = (outcome._replace(encoded=_scrubbed(outcome.encoded)) for outcome in trajectory.outcomes)
    return replace(trajectory, outcomes=tuple(outcomes))


def _scrubbed(encoded: bytes) -> bytes:
    if not may_be_private(encoded):
        return encoded
    parts = []
    for tag, payload in unpack(encoded):
        if tag in _WITH_PARTS:
            payload = _scrubbed(payload)
        elif tag in (tags.TEXT, tags.BYTES):
            payload = scrubbed(payload.decode("utf-8", "surrogateescape")).encode("utf-8", "surrogateescape")
        parts.append(pack(tag, payload))
    return b"".join(parts)

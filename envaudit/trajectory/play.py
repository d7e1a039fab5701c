"""A play: the instruction that yields one trajectory. A rollout job is a list of them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace

from envaudit.core.frames import pack, pack_json, unpack
from envaudit.trajectory.record import ACTION, BEGIN, Trajectory


@dataclass(frozen=True)
class Play:
    """`reset(seed=seed)`, then steps, with an unseeded reset after each episode."""

    seed: int
    steps: int = 0
    actions: tuple[bytes, ...] | None = None
    """Encoded actions. None has legal ones drawn."""
    whole_step: int | None = None
    """A step whose large values are kept, not only their digests."""

    @classmethod
    def of(cls, trajectory: Trajectory) -> Play:
        return cls(trajectory.seed, len(trajectory.actions), trajectory.actions)

    def cut(self, steps: int) -> Play:
        steps = min(steps, self.steps)
        return replace(self, steps=steps, actions=None if self.actions is None else self.actions[:steps])


def pack_plays(plays: Iterable[Play]) -> bytes:
    parts = []
    for play in plays:
        parts.append(pack_json({**vars(play), "actions": play.actions is not None}, BEGIN))
        parts.append(pack(ACTION, b"".join(play.actions or ())))
    return b"".join(parts)


def unpack_plays(data: bytes) -> list[Play]:
    payloads = [payload for _, payload in unpack(data)]
    plays = []
    for head, body in zip(payloads[::2], payloads[1::2]):
        fields = json.loads(head)
        actions = tuple(pack(*node) for node in unpack(body)) if fields["actions"] else None
        plays.append(Play(**{**fields, "actions": actions}))
    return plays

"""Joins each agent's episodes across lines and files."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from envaudit.batches.batch import FLAGS, Batch, SampleBatch

_NEEDED = ("eps_id", "agent_index", "t", *FLAGS)


class End(str, Enum):
    TERMINATED = "terminated"
    TRUNCATED = "truncated"
    DONE = "done"
    """For a reason that the old column `dones` does not give."""
    OPEN = "open"
    """It has no flag: it is unfinished, or its end was not marked."""


@dataclass(frozen=True)
class Episode:
    """One agent's."""

    policy: str
    id: Any
    agent_index: Any
    batch: SampleBatch
    end: End
    has_gaps: bool = False
    """Its column `t` shows that steps are missing."""

    @property
    def is_whole(self) -> bool:
        return self.end is not End.OPEN and not self.has_gaps


def end_of(batch: SampleBatch) -> End:
    def has(name: str) -> bool:
        return name in batch and bool(batch[name][-1])

    info = (
        batch["infos"][-1]
        if isinstance(batch.get("infos"), np.ndarray) and np.ndim(batch["infos"]) and len(batch["infos"])
        else None
    )
    if has("terminateds"):
        return End.TERMINATED
    if has("truncateds") or (has("dones") and isinstance(info, dict) and info.get("TimeLimit.truncated")):
        return End.TRUNCATED
    return End.DONE if has("dones") else End.OPEN


def join_episodes(batches: Iterable[Batch], columns: Collection[str] | None = None) -> Iterator[Episode]:
    """Each is given when its last piece is read, and those without an end last. Only `columns` are held till then."""
    held: dict[tuple[str, Any, Any], list[tuple[SampleBatch, End]]] = {}
    is_single = True
    for batch in batches:
        is_single = is_single and isinstance(batch, SampleBatch)
        for policy, rows in batch.policy_batches.items():
            for piece in rows.split_by_episode():
                episode, agent = (piece[name][:1].tolist()[0] if name in piece else None for name in _NEEDED[:2])
                pieces, end = held.setdefault((policy, episode, agent), []), end_of(piece)
                names = list(piece) if columns is None else [name for name in (*columns, *_NEEDED) if name in piece]
                pieces.append(
                    (SampleBatch({name: piece[name] for name in names} or {"t": np.arange(piece.count)}), end)
                )
                if _is_whole(pieces, episode is not None and rows is batch):
                    yield _joined(policy, episode, agent, held.pop((policy, episode, agent)), is_single)
    for key, pieces in held.items():
        yield _joined(*key, pieces, is_single)


def _is_whole(pieces: list[tuple[SampleBatch, End]], counts_steps: bool) -> bool:
    """Where `t` shows that earlier rows are missing, they may yet come in a later file."""
    last, end = pieces[-1]
    if end is End.OPEN or not (counts_steps and "t" in last):
        return end is not End.OPEN
    return bool(sum(piece.count for piece, _ in pieces) > last["t"][-1])


def _joined(policy: str, episode: Any, agent: Any, pieces: list[tuple[SampleBatch, End]], is_single: bool) -> Episode:
    if episode is not None and all("t" in piece for piece, _ in pieces):
        pieces = sorted(pieces, key=lambda each: each[0]["t"][0])
    rows = SampleBatch.concat([piece for piece, _ in pieces])
    # Among several agents, `t` counts the environment's steps, in some of which an agent need not act.
    has_gaps = is_single and "t" in rows and bool(rows["t"][0] > 0 or (np.diff(rows["t"]) != 1).any())
    return Episode(policy, episode, agent, rows, pieces[-1][1], has_gaps)

"""Joins each agent's episodes across lines and files, and finds where steps are missing from them."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from envaudit.offline.batches.batch import DEFAULT_POLICY, FLAGS, Batch, MultiAgentBatch, SampleBatch, mapped, pick
from envaudit.trajectory.encoding import Encoder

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
    gaps: tuple[int, ...] = ()
    """The rows before which steps are missing. Row 0 is among them if the episode's start is."""

    @property
    def has_gaps(self) -> bool:
        return bool(self.gaps)

    @property
    def is_whole(self) -> bool:
        return self.end is not End.OPEN and not self.has_gaps


def end_of(batch: SampleBatch) -> End:
    def has(name: str) -> bool:
        return name in batch and bool(batch[name][-1])

    infos = batch.get("infos")
    info = infos[-1] if isinstance(infos, np.ndarray) and infos.ndim and len(infos) else None
    if has("terminateds"):
        return End.TERMINATED
    if has("truncateds") or (has("dones") and isinstance(info, dict) and info.get("TimeLimit.truncated")):
        return End.TRUNCATED
    return End.DONE if has("dones") else End.OPEN


@dataclass(frozen=True)
class _Piece:
    """What one line holds of one agent's episode."""

    rows: SampleBatch
    end: End
    gaps: list[int]
    first: dict[str, Any]
    last: dict[str, Any]
    """Its first and last row, with just the columns that show whether two pieces fit together."""


def join_episodes(batches: Iterable[Batch], columns: Collection[str] | None = None) -> Iterator[Episode]:
    """Each is given when its last piece is read, and those without an end last. Only `columns` are held till then."""
    return _join(batches, columns, is_single=True)


def _join(batches: Iterable[Batch], columns: Collection[str] | None, is_single: bool) -> Iterator[Episode]:
    held: dict[tuple[str, Any, Any], list[_Piece]] = {}
    for batch in batches:
        is_single = is_single and is_single_agent(batch)
        for policy, rows in batch.policy_batches.items():
            for part in rows.split_by_episode():
                key = (policy, _first(part, "eps_id"), _first(part, "agent_index"))
                pieces = held.setdefault(key, [])
                pieces.append(_piece_of(part, columns, is_single))
                if _is_whole(pieces, counts_steps=key[1] is not None and is_single):
                    yield _joined(*key, held.pop(key), is_single)
    for key, pieces in held.items():
        yield _joined(*key, pieces, is_single)


def _first(rows: SampleBatch, name: str) -> Any:
    return rows[name][:1].tolist()[0] if name in rows else None


def _piece_of(part: SampleBatch, columns: Collection[str] | None, is_single: bool) -> _Piece:
    names = list(part) if columns is None else [name for name in (*columns, *_NEEDED) if name in part]
    rows = SampleBatch({name: part[name] for name in names} or {"t": np.arange(part.count)})
    links = ("t",) if is_single and "t" in part else ("t", "obs", "new_obs")

    def edge(row: int) -> dict[str, Any]:
        return {name: pick(part[name], [row]) for name in links if name in part}  # a copy, so that `part` is freed

    # In one line of several agents, an agent that leaves and comes back looks like a gap, and is far likelier.
    gaps = find_gaps(part, is_single) if is_single else []
    return _Piece(rows, end_of(part), gaps, edge(0), edge(-1))


def _is_whole(pieces: list[_Piece], counts_steps: bool) -> bool:
    """Where `t` shows that earlier rows are missing, they may yet come in a later file."""
    last = pieces[-1]
    if last.end is End.OPEN or not (counts_steps and "t" in last.last):
        return last.end is not End.OPEN
    return bool(sum(piece.rows.count for piece in pieces) > last.last["t"][0])


def _joined(policy: str, episode: Any, agent: Any, pieces: list[_Piece], is_single: bool) -> Episode:
    if episode is not None and all("t" in piece.first for piece in pieces):
        pieces = sorted(pieces, key=lambda piece: piece.first["t"][0])
    gaps, start = [], 0
    if is_single and "t" in pieces[0].first and pieces[0].first["t"][0] > 0:
        gaps.append(0)
    for number, piece in enumerate(pieces):
        if number and (before := pieces[number - 1].last).keys() & piece.first.keys():
            seam = SampleBatch.concat([SampleBatch(before), SampleBatch(piece.first)])
            if find_gaps(seam, is_single):
                gaps.append(start)
        gaps += [start + row for row in piece.gaps]
        start += piece.rows.count
    rows = SampleBatch.concat([piece.rows for piece in pieces])
    return Episode(policy, episode, agent, rows, pieces[-1].end, tuple(gaps))


def group_episodes(batches: Iterable[Batch]) -> Iterator[list[Episode]]:
    """For each episode of the environment, those of its agents, however the lines cut them."""
    for is_single, lines in itertools.groupby(batches, is_single_agent):
        if is_single:
            yield from ([episode] for episode in join_episodes(lines))
        else:
            yield from _group_agents(lines)


def _group_agents(batches: Iterable[Batch]) -> Iterator[list[Episode]]:
    """An `eps_id` is given once each of its agents has ended and a line without it follows, or when the data ends."""
    held: dict[Any, list[Batch]] = {}
    playing: dict[Any, set[tuple[str, Any]]] = defaultdict(set)
    for batch in batches:
        seen = set()
        for policy, rows in batch.policy_batches.items():
            for part in rows.split_by_episode():
                episode, agent = _first(part, "eps_id"), (policy, _first(part, "agent_index"))
                seen.add(episode)
                held.setdefault(episode, []).append(MultiAgentBatch({policy: part}, part.count))
                if part.ends[-1]:
                    playing[episode].discard(agent)
                else:
                    playing[episode].add(agent)
        # Rows without an id can only be told apart by their lines.
        for episode in [key for key in held if (key is None or key not in seen) and not playing[key]]:
            del playing[episode]
            yield list(_join(held.pop(episode), None, is_single=False))
    for parts in held.values():
        yield list(_join(parts, None, is_single=False))


def batch_of_agents(agents: list[Episode]) -> Batch:
    """One episode of the environment, as `group_episodes` gives it, in one batch."""
    by_policy = defaultdict(list)
    for agent in agents:
        by_policy[agent.policy].append(agent.batch)
    if len(agents) > 1 and all("t" in agent.batch for agent in agents):
        steps = len(np.unique(np.concatenate([agent.batch["t"] for agent in agents])))
    else:
        steps = max(agent.batch.count for agent in agents)
    return MultiAgentBatch({policy: SampleBatch.concat(parts) for policy, parts in by_policy.items()}, steps)


def is_single_agent(batch: Batch) -> bool:
    """RLlib also writes a lone agent's rows as a multi-agent batch, under its default policy."""
    if isinstance(batch, SampleBatch):
        return True
    if list(batch.policy_batches) != [DEFAULT_POLICY]:
        return False
    rows = batch.policy_batches[DEFAULT_POLICY]
    return "agent_id" not in rows and set(rows.get("agent_index", ())) <= {0}


def find_gaps(rows: SampleBatch, is_single: bool) -> list[int]:
    """The rows that do not follow from the row before them.

    The column `t` shows it for a lone agent. Among several agents it counts the environment's steps, in some of which
    an agent need not act. There, and without `t`, a row must start from the observation that the last one led to.
    """
    jumps = np.diff(rows["t"]) != 1 if "t" in rows else np.ones(max(0, rows.count - 1), bool)
    if not (is_single and "t" in rows) and jumps.any():
        if "obs" not in rows or "new_obs" not in rows:
            return []
        jumps &= _differing_rows(pick(rows["new_obs"], slice(-1)), pick(rows["obs"], slice(1, None)), len(jumps))
    return [int(row) + 1 for row in np.flatnonzero(jumps)]


def split_at(rows: SampleBatch, gaps: list[int]) -> list[SampleBatch]:
    if not gaps:
        return [rows]
    return [rows.take(slice(start, stop)) for start, stop in zip([0, *gaps], [*gaps, rows.count])]


def _differing_rows(left: Any, right: Any, count: int) -> Any:
    """Values are compared and dtypes are not, as a column that was not packed has lost its own."""
    differing, encode = np.zeros(count, bool), Encoder(math.inf).encode

    def compare(ours: Any, theirs: Any) -> None:
        if ours.dtype.kind in "biufc" and theirs.dtype.kind in "biufc" and ours.shape == theirs.shape:
            unequal = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
            differing[unequal.any(axis=tuple(range(1, unequal.ndim)))] = True
        else:
            differing[[encode(one) != encode(other) for one, other in zip(ours, theirs)]] = True

    try:
        mapped(compare, left, right)
    except (LookupError, TypeError, AttributeError):  # the two columns differ in form, which says nothing of gaps
        return np.zeros(count, bool)
    return differing

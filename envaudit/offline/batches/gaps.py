"""Finds the places at which steps are missing from one agent's rows of an episode."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from envaudit.offline.batches.batch import DEFAULT_POLICY, Batch, Column, SampleBatch, mapped, pick
from envaudit.trajectory.encoding import Encoder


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


def _differing_rows(left: Column, right: Column, count: int) -> Any:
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

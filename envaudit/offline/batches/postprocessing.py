"""Restores `advantages` and `value_targets`."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from envaudit.core.errors import DataError
from envaudit.offline.batches.batch import Batch, MultiAgentBatch, SampleBatch, pick
from envaudit.offline.batches.episodes import End, end_of, find_gaps, split_at

Critic = Callable[[Any], float]


def postprocess(
    batch: Batch, gamma: float = 0.99, gae_lambda: float | None = None, value: Critic | None = None
) -> Batch:
    """Each episode's piece alone, so join episodes first where they span lines. Missing steps end a piece too.

    Without `vf_preds`, the advantages are discounted returns and the targets are zero, as in RLlib's policy gradient.
    A piece that is unfinished or truncated goes on from `value` of its last `new_obs`, or else its last `vf_preds`.
    """
    if isinstance(batch, MultiAgentBatch):
        parts = {policy: _of_rows(rows, gamma, gae_lambda, value) for policy, rows in batch.policy_batches.items()}
        return MultiAgentBatch(parts, batch.count)
    return _of_rows(batch, gamma, gae_lambda, value)


def _of_rows(batch: SampleBatch, gamma: float, gae_lambda: float | None, value: Critic | None) -> SampleBatch:
    needs = {"rewards": True, "vf_preds": gae_lambda is not None, "new_obs": value is not None}
    if missing := [name for name, is_needed in needs.items() if is_needed and name not in batch]:
        raise DataError(f"advantages cannot be restored without the column {missing[0]}")
    # At a lambda of 1 the errors add up to the return less the value.
    discount = gamma * (1.0 if gae_lambda is None else gae_lambda)
    # The rows may be those of one agent among several, whose `t` skips the turns of the others.
    names_agents = "agent_id" in batch or len(set(batch.get("agent_index", ()))) > 1
    has_only_t = not (names_agents or {"obs", "new_obs"} <= batch.keys())
    pieces = (piece for rows in batch.split_by_episode() for piece in split_at(rows, find_gaps(rows, has_only_t)))
    advantages, targets = [np.zeros(0)], [np.zeros(0)]
    for piece in pieces:
        rewards, has_critic = piece["rewards"].astype(float), "vf_preds" in piece
        values = piece["vf_preds"].astype(float).reshape(piece.count) if has_critic else np.zeros(piece.count)
        last = 0.0
        if end_of(piece) in (End.OPEN, End.TRUNCATED):
            last = value(pick(piece["new_obs"], -1)) if value else values[-1]
        errors = rewards + gamma * np.append(values[1:], last) - values
        backward = itertools.accumulate(reversed(errors.tolist()), lambda later, error: error + discount * later)
        advantages.append(np.array(list(backward)[::-1]))
        targets.append(advantages[-1] + values if has_critic else values)
    restored = {"advantages": np.concatenate(advantages), "value_targets": np.concatenate(targets)}
    return SampleBatch({**batch, **{name: column.astype(np.float32) for name, column in restored.items()}})

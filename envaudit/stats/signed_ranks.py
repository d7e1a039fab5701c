"""Wilcoxon's signed-rank test: whether paired gaps lean one way. It assumes only that either sign is as likely."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def _signed_ranks(gaps: Array) -> Array:
    """Along the first axis. A gap of 0 has no rank, and equal gaps are ranked in their order."""
    order = abs(gaps).argsort(axis=0, kind="stable").argsort(axis=0, kind="stable")
    return np.asarray(np.sign(gaps) * (order + 1 - (gaps == 0).sum(axis=0)))


def signed_rank_scores(gaps: Array) -> Array:
    """For each series along the first axis: the sum of its signed ranks, in standard deviations."""
    ranks = _signed_ranks(gaps)
    return np.asarray(ranks.sum(axis=0) / np.sqrt(np.maximum(1, (ranks**2).sum(axis=0))))


def signed_rank_chance(gaps: Array) -> float:
    """The exact chance that one series leans as far, either way, if its signs are thrown by a coin."""
    ranks = _signed_ranks(gaps).astype(int)
    chances = np.ones(1)
    for rank in abs(ranks[ranks != 0]):
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    lesser = min(ranks[ranks > 0].sum(), -ranks[ranks < 0].sum())
    return min(1.0, 2 * float(chances[: lesser + 1].sum()))

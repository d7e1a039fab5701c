"""A policy's value from another policy's episodes, by per-decision importance sampling."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from envaudit.core.errors import DataError
from envaudit.core.measurement import finite

RESAMPLES = 400
METHODS = ("is", "wis", "simulation")


@dataclass(frozen=True)
class Estimate:
    """None stands for what is not a finite number, and for the interval of a single episode."""

    value: float | None
    low: float | None
    high: float | None
    """A 95% percentile bootstrap over episodes."""
    episodes: int
    effective_episodes: float | None


def mean_return(returns: Sequence[float], resamples: int = RESAMPLES) -> Estimate:
    values = np.array(returns, float)
    return _bootstrapped(lambda counts: counts @ values / len(values), len(values), len(values), resamples)


@np.errstate(all="ignore")
def importance_sampling(
    episodes: Sequence[tuple[Any, Any]], gamma: float, resamples: int = RESAMPLES
) -> dict[str, Estimate]:
    """Each episode is its rewards, and the logs of its actions' probabilities under the target over the behaviour.

    Gives `behaviour`, `is` and `wis`. The last divides a step's weights by their mean over the episodes that reach it.
    """
    if not episodes:
        raise DataError("there is no finished episode to estimate from")
    count, lengths = len(episodes), [len(rewards) for rewards, _ in episodes]
    owners, steps = np.repeat(np.arange(count), lengths), np.concatenate([np.arange(length) for length in lengths])
    rewards = np.concatenate([np.asarray(each, float) for each, _ in episodes]) * gamma**steps
    logs = np.concatenate([np.cumsum(ratios, dtype=float) for _, ratios in episodes])
    if np.isnan(logs).any() or np.isposinf(logs).any():
        raise DataError("a logged action has a probability that is not above 0")
    largest = np.full(max(lengths), -np.inf)
    np.maximum.at(largest, steps, logs)
    scaled = np.nan_to_num(np.exp(logs - largest[steps]))  # each step's weights on a scale of their own

    def weighted(counts: Any) -> float:
        drawn = counts[owners]
        sums, reached = np.bincount(steps, drawn * scaled), np.bincount(steps, drawn)
        gains = np.bincount(steps, drawn * scaled * rewards)
        return float((gains * reached / sums)[sums > 0].sum() / count)

    final = logs[np.cumsum(lengths) - 1]
    weights = np.nan_to_num(np.exp(final - final.max()))
    effective = weights.sum() ** 2 / (weights**2).sum() if weights.any() else 0.0
    plain = np.bincount(owners, np.exp(logs) * rewards)
    return {
        "behaviour": mean_return(np.bincount(owners, rewards).tolist(), resamples),
        "is": _bootstrapped(lambda counts: counts @ plain / count, count, effective, resamples),
        "wis": _bootstrapped(weighted, count, effective, resamples),
    }


def _bootstrapped(statistic: Callable[[Any], float], count: int, effective: float, resamples: int) -> Estimate:
    """`statistic` takes how often each episode is drawn."""
    rng, shares = np.random.default_rng(0), np.full(count, 1 / count)
    drawn = [statistic(rng.multinomial(count, shares)) for _ in range(resamples if count > 1 else 0)]
    numbers = [statistic(np.ones(count)), *(np.percentile(drawn, [2.5, 97.5]) if drawn else [math.nan] * 2), effective]
    value, low, high, size = map(finite, numbers)
    return Estimate(value, low, high, count, size)

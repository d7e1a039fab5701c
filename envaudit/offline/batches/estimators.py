"""A policy's value from another policy's episodes, by importance sampling."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from envaudit.core.errors import DataError
from envaudit.core.measurement import finite
from envaudit.offline.batches.batch import SampleBatch, log_probabilities

RESAMPLES = 400
WEIGHTED_METHODS = ("is", "wis", "wis-rllib")
METHODS = (*WEIGHTED_METHODS, "simulation")
_LEAST_STEPS, _STANDARD_ERRORS, _LEAST_COVERED = 100, 4, 0.98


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


def require_weighable(rows: SampleBatch) -> None:
    missing = [name for name in ("obs", "actions", "rewards") if name not in rows]
    if missing or log_probabilities(rows) is None:
        raise DataError(f"is and wis need the column {[*missing, 'action_prob'][0]}, which the data does not have")


@np.errstate(all="ignore")
def log_ratios(rows: SampleBatch, target_logs: Sequence[float]) -> Any:
    """For each logged action, the log of its probability under the target policy over that under the data's."""
    return np.array(target_logs, float) - log_probabilities(rows)


@np.errstate(all="ignore")
def lack_of_coverage(episodes: Sequence[tuple[Any, Any]]) -> str | None:
    """Why no weighting of these episodes can give the target policy's value, if the data shows that.

    The ratios of single steps average 1 where the data's policy can take each action that the target's takes. What
    they fall short of it is the target's probability of the other actions.
    """
    ratios = np.exp(np.concatenate([logs for _, logs in episodes]))
    margin = _STANDARD_ERRORS * ratios.std() / math.sqrt(len(ratios))
    if len(ratios) >= _LEAST_STEPS and ratios.mean() + margin < _LEAST_COVERED:
        return (
            f"about {1 - ratios.mean():.0%} of the policy's actions are of a kind that the data does not have, so "
            "importance sampling gives no value; use simulation, or data of a policy that also takes those actions"
        )
    return None


@np.errstate(all="ignore")
def importance_sampling(
    episodes: Sequence[tuple[Any, Any]], gamma: float, resamples: int = RESAMPLES
) -> dict[str, Estimate]:
    """Each episode is its rewards, and the logs of its actions' probabilities under the target over the behaviour.

    Gives `behaviour`, `is`, which weights each reward, and `wis`, the mean of the returns by their episodes' weights.
    `wis-rllib` is `is` with a step's weights divided by their mean over the episodes that reach that step.
    """
    if not episodes:
        raise DataError("there is no finished episode to estimate from")
    count, lengths = len(episodes), [len(rewards) for rewards, _ in episodes]
    owners, steps = np.repeat(np.arange(count), lengths), np.concatenate([np.arange(length) for length in lengths])
    rewards = np.concatenate([np.asarray(of_episode, float) for of_episode, _ in episodes]) * gamma**steps
    logs = np.concatenate([np.cumsum(ratios, dtype=float) for _, ratios in episodes])
    if np.isnan(logs).any() or np.isposinf(logs).any():
        raise DataError("a logged action has a probability that is not above 0")
    largest = np.full(max(lengths), -np.inf)
    np.maximum.at(largest, steps, logs)
    scaled = np.nan_to_num(np.exp(logs - largest[steps]))  # each step's weights on a scale of their own

    def as_rllib(counts: Any) -> float:
        drawn = counts[owners]
        sums, reached = np.bincount(steps, drawn * scaled), np.bincount(steps, drawn)
        gains = np.bincount(steps, drawn * scaled * rewards)
        return float((gains * reached / sums)[sums > 0].sum() / count)

    final = logs[np.cumsum(lengths) - 1]
    returns = np.bincount(owners, rewards)

    def self_normalised(counts: Any) -> float:
        drawn = counts > 0
        shares = counts[drawn] * np.exp(final[drawn] - final[drawn].max())
        return float(shares @ returns[drawn] / shares.sum())

    weights = np.nan_to_num(np.exp(final - final.max()))
    effective = weights.sum() ** 2 / (weights**2).sum() if weights.any() else 0.0
    plain = np.bincount(owners, np.exp(logs) * rewards)
    return {
        "behaviour": mean_return(returns.tolist(), resamples),
        "is": _bootstrapped(lambda counts: counts @ plain / count, count, effective, resamples),
        "wis": _bootstrapped(self_normalised, count, effective, resamples),
        "wis-rllib": _bootstrapped(as_rllib, count, effective, resamples),
    }


def _bootstrapped(statistic: Callable[[Any], float], count: int, effective: float, resamples: int) -> Estimate:
    """`statistic` takes how often each episode is drawn."""
    rng, shares = np.random.default_rng(0), np.full(count, 1 / count)
    drawn = [statistic(rng.multinomial(count, shares)) for _ in range(resamples if count > 1 else 0)]
    drawn = [value for value in drawn if not math.isnan(value)]  # a draw in which every weight is 0 has no mean
    numbers = [statistic(np.ones(count)), *(np.percentile(drawn, [2.5, 97.5]) if drawn else [math.nan] * 2), effective]
    value, low, high, size = map(finite, numbers)
    return Estimate(value, low, high, count, size)

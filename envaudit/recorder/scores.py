"""The scores of a recording, from its counters and its episodes. What cannot be scored has a reason and no number."""

from __future__ import annotations

import heapq
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envaudit.core.errors import UsageError
from envaudit.core.measurement import finite

NOT_ENOUGH = "not enough data"
BEST_BADNESS, WORST_BADNESS = 1e-6, 1e7

Score = dict[str, Any]
"""A `value`, or `missing` with a `detail`."""


@dataclass(frozen=True)
class Scoring:
    least_steps: int = 72_000
    """A game needs more steps than this for a badness."""
    ending_penalty: float = 5.0
    best: int = 5
    """How many episodes the total of the best takes."""

    def __post_init__(self) -> None:
        if not (self.least_steps >= 0 and self.best >= 1 and 0 <= self.ending_penalty < math.inf):
            raise UsageError("the least steps and the ending penalty must be from 0 up, and the best episodes from 1")


def episodes_in(path: Path) -> Iterator[dict[str, Any]]:
    """A line that is still being written is left out."""
    if path.exists():
        with path.open(encoding="utf-8") as lines:
            yield from (json.loads(line) for line in lines if line.endswith("\n"))


def score_game(
    counters: Mapping[str, Any], episodes: Iterable[Mapping[str, Any]], scoring: Scoring
) -> dict[str, Score]:
    count, total, shaped, best = 0, 0.0, 0.0, list[float]()
    for episode in episodes:
        if not episode["partial"] and episode["return"] is not None:
            count, total, shaped = count + 1, total + episode["return"], shaped + (episode["shaped_return"] or 0)
            (heapq.heappush if len(best) < scoring.best else heapq.heappushpop)(best, episode["return"])
    steps, none_ended = counters["steps"], _too_few("no episode has ended")
    net = (counters["shaped_reward"] - scoring.ending_penalty * counters["episodes"]) / max(1, steps)
    scores = {
        "net_reward_per_step": _value(net) if steps else _too_few("no step was taken"),
        "badness": _value(min(WORST_BADNESS, max(BEST_BADNESS, 1 / net)) if net > 0 else WORST_BADNESS)
        if steps > scoring.least_steps
        else _too_few(f"{steps} steps; it takes more than {scoring.least_steps}"),
        "mean_return": _value(total / count) if count else none_ended,
        "mean_shaped_return": _value(shaped / count) if count else none_ended,
        "best_total": _value(sum(sorted(best)))
        if count >= scoring.best
        else _too_few(f"{count} of {scoring.best} episodes have ended"),
    }
    if counters["non_finite_rewards"]:
        broken = {"missing": "non-finite rewards", "detail": f"{counters['non_finite_rewards']} steps had one"}
        return dict.fromkeys(scores, broken)
    return scores


def overall_badness(games: Mapping[str, Mapping[str, Score]]) -> Score:
    """The geometric mean. Leaving a game out would flatter the run, so it needs them all."""
    if lacking := [scores["badness"] for scores in games.values() if "value" not in scores["badness"]]:
        return {"missing": lacking[0]["missing"], "detail": f"{len(lacking)} of {len(games)} games have no badness"}
    return _value(math.exp(math.fsum(math.log(each["badness"]["value"]) for each in games.values()) / len(games)))


def _value(number: float) -> Score:
    return {"missing": "too large", "detail": "the sum is not finite"} if finite(number) is None else {"value": number}


def _too_few(detail: str) -> Score:
    return {"missing": NOT_ENOUGH, "detail": detail}

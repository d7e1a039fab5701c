"""The scores of a recording, from its counters and its episodes. What cannot be scored has a reason and no number."""

from __future__ import annotations

import heapq
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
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
        vars(self).update(
            least_steps=int(self.least_steps), ending_penalty=float(self.ending_penalty), best=int(self.best)
        )


class Returns:
    """Those of one tile's episodes that ended. Its file is read once, as it grows."""

    def __init__(self, path: Path, best: int) -> None:
        self.path, self._most, self._offset = path, best, 0
        self.count, self.total, self.shaped_total = 0, 0.0, 0.0
        self.best: list[float] = []

    def catch_up(self) -> None:
        with suppress(FileNotFoundError), self.path.open("rb") as lines:
            lines.seek(self._offset)
            for line in takewhile(lambda line: line.endswith(b"\n"), lines):
                self._offset += len(line)
                episode = json.loads(line)
                if not episode["partial"] and episode["return"] is not None:
                    self.count, self.total = self.count + 1, self.total + episode["return"]
                    self.shaped_total += episode["shaped_return"] or 0
                    (heapq.heappush if len(self.best) < self._most else heapq.heappushpop)(self.best, episode["return"])


def score_game(counters: Mapping[str, Any], returns: Returns, scoring: Scoring) -> dict[str, Score]:
    count, total, shaped, best = returns.count, returns.total, returns.shaped_total, returns.best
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

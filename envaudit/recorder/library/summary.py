"""What `recording.json` says of the video and of each game, whose scores come from its counters and episodes."""

from __future__ import annotations

import heapq
import json
import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from envaudit.core.codec import optional
from envaudit.core.errors import UsageError
from envaudit.core.measurement import finite

BEST_BADNESS, WORST_BADNESS = 1e-6, 1e7
_COUNTED = ("steps", "episodes", "terminations", "truncations", "non_finite_rewards")


@dataclass(frozen=True)
class Score:
    """What cannot be scored has a reason and no number."""

    value: float | None = optional(None)
    missing: str | None = optional(None)
    detail: str | None = optional(None)


@dataclass(frozen=True)
class GameSummary:
    tile: int
    box: tuple[int, int, int, int]
    files: str
    """The stem of its logs."""
    failure: str | None
    steps: int
    episodes: int
    terminations: int
    truncations: int
    non_finite_rewards: int
    reward: float | None
    shaped_reward: float | None
    net_reward_per_step: Score
    badness: Score
    mean_return: Score
    mean_shaped_return: Score
    best_total: Score


@dataclass(frozen=True)
class VideoSummary:
    file: str
    width: int
    height: int
    fps: int
    frames: int
    late_frames: int
    failure: str | None
    device: str
    encoder: str
    refused_encoders: dict[str, str]
    refused_device: str | None = None
    seconds_a_frame: float | None = None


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


class Scorer:
    """Scores one tile from its counters and the episodes that ended. Their file is read once, as it grows."""

    def __init__(self, path: Path, scoring: Scoring) -> None:
        self.path, self._scoring, self._offset = path, scoring, 0
        self._count, self._total, self._shaped_total = 0, 0.0, 0.0
        self._best: list[float] = []

    def _catch_up(self) -> None:
        with suppress(FileNotFoundError), self.path.open("rb") as lines:
            lines.seek(self._offset)
            for line in takewhile(lambda line: line.endswith(b"\n"), lines):
                self._offset += len(line)
                episode = json.loads(line)
                if not episode["partial"] and episode["return"] is not None:
                    self._count += 1
                    self._total += episode["return"]
                    self._shaped_total += episode["shaped_return"] or 0
                    push = heapq.heappush if len(self._best) < self._scoring.best else heapq.heappushpop
                    push(self._best, episode["return"])

    def figures(self, counters: Any) -> dict[str, Any]:
        """The fields of a `GameSummary` from `steps` on."""
        self._catch_up()
        scoring = self._scoring
        counts = {name: int(counters[name]) for name in _COUNTED}
        steps, ended, none_ended = counts["steps"], self._count, _too_few("no episode has ended")
        net = (float(counters["shaped_reward"]) - scoring.ending_penalty * counts["episodes"]) / max(1, steps)
        scores = {
            "net_reward_per_step": _value(net) if steps else _too_few("no step was taken"),
            "badness": _too_few(f"{steps} steps; it takes more than {scoring.least_steps}"),
            "mean_return": _value(self._total / ended) if ended else none_ended,
            "mean_shaped_return": _value(self._shaped_total / ended) if ended else none_ended,
            "best_total": _too_few(f"{ended} of {scoring.best} episodes have ended"),
        }
        if steps > scoring.least_steps:
            scores["badness"] = _value(min(WORST_BADNESS, max(BEST_BADNESS, 1 / net)) if net > 0 else WORST_BADNESS)
        if ended >= scoring.best:
            scores["best_total"] = _value(sum(sorted(self._best)))
        if broken := counts["non_finite_rewards"]:
            scores = dict.fromkeys(scores, Score(missing="non-finite rewards", detail=f"{broken} steps had one"))
        return {**counts, **{name: finite(counters[name]) for name in ("reward", "shaped_reward")}, **scores}


def overall_badness(games: Collection[GameSummary]) -> Score:
    """The geometric mean. Leaving a game out would flatter the run, so it needs them all."""
    if lacking := [game.badness for game in games if game.badness.value is None]:
        return Score(missing=lacking[0].missing, detail=f"{len(lacking)} of {len(games)} games have no badness")
    logs = [math.log(game.badness.value) for game in games if game.badness.value]
    return _value(math.exp(math.fsum(logs) / len(games)))


def _value(number: float) -> Score:
    return Score(number) if math.isfinite(number) else Score(missing="too large", detail="the sum is not finite")


def _too_few(detail: str) -> Score:
    return Score(missing="not enough data", detail=detail)

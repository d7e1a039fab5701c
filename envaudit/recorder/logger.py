"""The log of one environment's steps and episodes."""

from __future__ import annotations

import csv
import json
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from envaudit.core.errors import UsageError
from envaudit.core.measurement import finite
from envaudit.recorder.board import COUNTERS, Board
from envaudit.recorder.transitions import Transitions

STEPS, EPISODES, DATA = "steps", "episodes", "data"
_STEP_COLUMNS = ("episode", "step", "action", "reward", "shaped_reward", "terminated", "truncated")
_FLUSH_SECONDS = 1.0


@dataclass(frozen=True)
class Shaping:
    clip: bool = False
    """Rewards are clipped to -1 and 1."""
    action_penalty: float = 0.0
    """Taken off, after clipping, when the action changes to one that is not all zeros."""

    def __post_init__(self) -> None:
        if not 0 <= self.action_penalty < math.inf:
            raise UsageError("the action penalty must be a number from 0 up")


class EpisodeLogger:
    """Use one in one thread. Until its first call it can be sent to another process."""

    def __init__(self, board: Board, slot: int, folder: Path, stem: str, shaping: Shaping, keeps_data: bool) -> None:
        self._board, self._slot, self._folder, self._stem, self._shaping = board, slot, folder, stem, shaping
        self._data = Transitions(folder / DATA, slot) if keeps_data else None
        self._counters: Any = np.zeros((), COUNTERS)
        self._file: TextIO | None = None
        self._flushed = 0.0
        self._episode, self._length, self._non_finite = 0, 0, 0
        self._return = self._shaped_return = 0.0
        self._last_action: Any = None

    def reset(self, observation: Any = None, frame: Any = None) -> None:
        """An episode that was still open is marked partial. The observation is needed only for data."""
        self._end_episode(False, False)
        if self._data is not None:
            self._data.begin(observation)
        self._counters["episode_reward"] = 0
        self.show(frame)

    def show(self, frame: Any) -> None:
        self._board.post(self._slot, self._counters, frame)

    def step(
        self, action: Any, observation: Any, reward: Any, terminated: Any, truncated: Any, frame: Any = None
    ) -> None:
        """The action, and what `step` returned for it. A reward that is not finite is counted, and left out of sums."""
        reward, terminated, truncated, plain = float(reward), bool(terminated), bool(truncated), _plain(action)
        if self._data is not None:
            self._data.add(self._episode, self._length, action, observation, reward, terminated, truncated)
        shaped, counters = self._shaped(plain, reward), self._counters
        self._length += 1
        self._write_step(plain, repr(reward), repr(shaped), int(terminated), int(truncated))
        counters["steps"] += 1
        if math.isfinite(reward):
            self._return, self._shaped_return = self._return + reward, self._shaped_return + shaped
            counters["reward"] += reward
            counters["shaped_reward"] += shaped
        else:
            self._non_finite += 1
            counters["non_finite_rewards"] += 1
        counters["episode_reward"] = self._return
        if terminated or truncated:
            counters["episodes"] += 1
            counters["terminations" if terminated else "truncations"] += 1
            self._end_episode(terminated, truncated)
        self.show(frame)

    def _shaped(self, action: Any, reward: float) -> float:
        is_change = action != self._last_action and not _is_idle(action)
        self._last_action = action
        clipped = max(-1.0, min(1.0, reward)) if self._shaping.clip and math.isfinite(reward) else reward
        return clipped - self._shaping.action_penalty * is_change

    def _write_step(self, action: Any, *outcome: Any) -> None:
        if self._file is None:
            path = self._folder / STEPS / f"{self._stem}.csv"
            try:
                self._file = path.open("x", encoding="utf-8", newline="")
            except FileExistsError as error:
                raise UsageError(
                    f"another logger has written {path.name}; give each tile one, and close it last"
                ) from error
            self._rows = csv.writer(self._file, lineterminator="\n")
            self._rows.writerow(_STEP_COLUMNS)
        self._rows.writerow((self._episode, self._length, json.dumps(action), *outcome))
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self._file.flush()
            self._flushed = time.monotonic()

    def _end_episode(self, terminated: bool, truncated: bool) -> None:
        if self._file is None or not self._length:
            return
        self._file.flush()
        totals = [None if self._non_finite else finite(total) for total in (self._return, self._shaped_return)]
        record = {"episode": self._episode, "return": totals[0], "shaped_return": totals[1], "length": self._length}
        record.update(terminated=terminated, truncated=truncated, partial=not (terminated or truncated))
        with (self._folder / EPISODES / f"{self._stem}.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps({**record, "non_finite_rewards": self._non_finite}) + "\n")
        if self._data is not None:
            self._data.flush()
        self._episode, self._length, self._non_finite = self._episode + 1, 0, 0
        self._return, self._shaped_return, self._last_action = 0.0, 0.0, None

    def close(self) -> None:
        """Writes the open episode as partial."""
        self._end_episode(False, False)
        for part in (self._file, self._data, self._board):
            if part is not None:
                part.close()
        self._file = None

    def __enter__(self) -> EpisodeLogger:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return value if value is None or isinstance(value, (str, int, float)) else repr(value)


def _is_idle(action: Any) -> bool:
    parts = action.values() if isinstance(action, dict) else action if isinstance(action, list) else None
    return not action if parts is None else all(map(_is_idle, parts))

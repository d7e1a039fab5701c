"""The log of one environment's steps and episodes."""

from __future__ import annotations

import csv
import json
import math
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from envaudit.core.errors import UsageError
from envaudit.core.files import writing
from envaudit.core.measurement import finite
from envaudit.recorder.library.board import COUNTERS, Board
from envaudit.recorder.library.transitions import Transitions

STEPS, EPISODES, DATA = "steps", "episodes", "data"
_STEP_COLUMNS = ("episode", "step", "action", "reward", "shaped_reward", "terminated", "truncated")
_ONE_PROCESS = "a tile has one logger, which stays in the process that logged its first step"


@dataclass(frozen=True)
class Shaping:
    clip: bool = False
    """Rewards are clipped to -1 and 1."""
    action_penalty: float = 0.0
    """Taken off, after clipping, when the action changes to one that is not all zeros."""

    def __post_init__(self) -> None:
        if not 0 <= self.action_penalty < math.inf:
            raise UsageError("the action penalty must be a number from 0 up")
        vars(self).update(clip=bool(self.clip), action_penalty=float(self.action_penalty))


def write_episode(path: Path, counters: Any, terminated: bool = False, truncated: bool = False) -> None:
    """The open episode of these counters."""
    broken = int(counters["episode_non_finite"])
    totals = [None if broken else finite(counters[name]) for name in ("episode_reward", "episode_shaped_reward")]
    record: dict[str, Any] = {"episode": int(counters["episode"]), "return": totals[0], "shaped_return": totals[1]}
    record.update(length=int(counters["episode_length"]), terminated=terminated, truncated=truncated)
    record.update(partial=not (terminated or truncated), non_finite_rewards=broken)
    with writing(path), path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(record) + "\n")


class EpisodeLogger:
    """Use one in one thread. Until its first step it can be sent to another process."""

    def __init__(self, board: Board, slot: int, folder: Path, stem: str, shaping: Shaping, keeps_data: bool) -> None:
        self._board, self._slot, self._shaping = board, slot, shaping
        self._steps_path, self._episodes_path = folder / STEPS / f"{stem}.csv", folder / EPISODES / f"{stem}.jsonl"
        self._data = Transitions(folder / DATA, slot) if keeps_data else None
        self._counters: Any = np.zeros((), COUNTERS)
        self._file: TextIO | None = None
        self._pid = 0
        self._last_action: Any = None

    def __getstate__(self) -> dict[str, Any]:
        if self._pid:
            raise UsageError(_ONE_PROCESS)
        return vars(self)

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
        if any(isinstance(each, Mapping) or np.size(_plain(each)) != 1 for each in (reward, terminated, truncated)):
            raise UsageError("a logger takes one reward and two flags; for several agents, their sum and the episode's")
        reward, terminated, truncated, plain = float(reward), bool(terminated), bool(truncated), _plain(action)
        shaped, counters = self._shaped(plain, reward), self._counters
        episode, length = int(counters["episode"]), int(counters["episode_length"])
        self._write_step(episode, length + 1, json.dumps(plain), reward, shaped, int(terminated), int(truncated))
        if self._data is not None:
            self._data.add(episode, length, action, observation, reward, terminated, truncated)
        if not length:  # till now it was the last episode's, for the label
            counters["episode_reward"] = 0
        gains: dict[str, float] = {"steps": 1, "episode_length": 1, "non_finite_rewards": 1, "episode_non_finite": 1}
        if math.isfinite(reward):
            sums = {
                "reward": reward,
                "episode_reward": reward,
                "shaped_reward": shaped,
                "episode_shaped_reward": shaped,
            }
            gains = {"steps": 1, "episode_length": 1, **sums}
        for name, gain in gains.items():
            counters[name] += gain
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

    def _write_step(self, *cells: Any) -> None:
        """Each line goes to the system at once, so that it outlives a crash of the environment."""
        with writing(self._steps_path):
            if not self._pid and not self._steps_path.exists():
                self._file, self._pid = self._steps_path.open("x", 1, "utf-8", newline=""), os.getpid()
                self._rows = csv.writer(self._file, lineterminator="\n")
                self._rows.writerow(_STEP_COLUMNS)
            if self._file is None or self._pid != os.getpid():
                raise UsageError(f"this logger is closed, or was used elsewhere: {_ONE_PROCESS}")
            self._rows.writerow(cells)

    def _end_episode(self, terminated: bool, truncated: bool) -> None:
        counters = self._counters
        if counters["episode_length"] and self._pid == os.getpid():
            write_episode(self._episodes_path, counters, terminated, truncated)
            counters["episode"] += 1
            counters["episode_length"] = counters["episode_non_finite"] = counters["episode_shaped_reward"] = 0
            self._last_action = None
            self.show(None)
            if self._data is not None:
                self._data.flush()

    def close(self) -> None:
        """Writes the open episode as partial."""
        file, self._file = self._file, None
        with writing(self._steps_path), ExitStack() as cleanup:
            for part in filter(None, (file, self._data, self._board)):
                cleanup.callback(part.close)  # type: ignore[attr-defined]
            self._end_episode(False, False)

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

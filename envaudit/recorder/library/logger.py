"""The log of one environment's steps, episodes and transitions, and the memory in which it shows its latest frame."""

from __future__ import annotations

import copy
import csv
import fcntl
import json
import math
import mmap
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from envaudit.core.errors import UsageError
from envaudit.core.files import writing
from envaudit.core.measurement import finite
from envaudit.offline.batches.batch import SampleBatch, size_of, stacked
from envaudit.offline.batches.recording import PACKED
from envaudit.offline.batches.writer import JsonWriter
from envaudit.trajectory.pictures import fitted

_COUNTS = (
    *("steps", "episodes", "terminations", "truncations", "non_finite_rewards", "height", "width"),
    *("episode", "episode_length", "episode_non_finite"),
)
_SUMS = ("reward", "shaped_reward", "episode_reward", "episode_shaped_reward")
COUNTERS = np.dtype([*((name, np.int64) for name in _COUNTS), *((name, np.float64) for name in _SUMS)])
_MOST_SHARED_GB = 4
STEPS, EPISODES, DATA = "steps", "episodes", "data"
_STEP_COLUMNS = ("episode", "step", "action", "reward", "shaped_reward", "terminated", "truncated")
_ONE_PROCESS = "a tile has one logger, which stays in the process that logged its first step"
_DATA_COLUMNS = ("eps_id", "t", "obs", "actions", "new_obs", "rewards", "terminateds", "truncateds")
_MOST_ROWS, _MOST_BYTES = 500, 1 << 20
"""Of one line of data. A long episode takes several, so that memory does not grow with it."""


class SharedFrames:
    """The latest frame and the counters of each environment.

    A copy, by pickle or fork, opens the same memory with a lock of its own. Writers hold the lock together, as each has
    its own slot; a reader holds it alone. The system frees the lock of a process that dies.
    """

    def __init__(self, path: str, status: os.stat_result, shape: tuple[int, int, int]) -> None:
        self._path, self._status, self.shape = path, status, shape
        self._pid = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFrames, (self._path, self._status, self.shape)

    @contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        if self._pid != os.getpid():
            # Once the recorder is closed, its descriptor's path can lead to any other file.
            if not os.path.exists(self._path) or not os.path.samestat(os.stat(self._path), self._status):
                raise UsageError("the recorder of this logger is closed")
            self._file, self._pid = open(self._path, "r+b"), os.getpid()  # noqa: SIM115 (lives as long as this)
            memory, count = mmap.mmap(self._file.fileno(), 0), self.shape[0]
            self._counters = np.ndarray(count, COUNTERS, memory)
            self._frames = np.ndarray((*self.shape, 3), np.uint8, memory, count * COUNTERS.itemsize)
        fcntl.flock(self._file, how)
        try:
            yield
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def write(self, slot: int, counters: Any, frame: Any = None) -> None:
        if frame is not None:
            frame = fitted(frame, *self.shape[1:])
            counters["height"], counters["width"] = frame.shape[:2]
        with self._locked(fcntl.LOCK_SH):
            self._counters[slot] = counters
            if frame is not None:
                self._frames[slot, : frame.shape[0], : frame.shape[1]] = frame

    def read(self, frames: Any = None) -> Any:
        """The counters. The frames of the same moment are copied into `frames`."""
        with self._locked(fcntl.LOCK_EX):
            if frames is not None:
                np.copyto(frames, self._frames)
            return self._counters.copy()

    def close(self) -> None:
        if self._pid:
            self._file.close()
            self._pid = 0


@contextmanager
def share_frames(count: int, height: int, width: int) -> Iterator[SharedFrames]:
    size = count * (COUNTERS.itemsize + height * width * 3)
    if size > _MOST_SHARED_GB << 30 or min(height, width) < 1:
        raise UsageError(f"{count} frames of {height} by {width} must have pixels, and at most {_MOST_SHARED_GB} GB")
    # Linux's nameless memory is gone after kill -9, and needs no room in /dev/shm.
    is_nameless = hasattr(os, "memfd_create") and os.path.isdir(f"/proc/{os.getpid()}/fd")
    with open(os.memfd_create("frames"), "r+b") if is_nameless else tempfile.NamedTemporaryFile() as file:
        file.truncate(size)
        path = f"/proc/{os.getpid()}/fd/{file.fileno()}" if is_nameless else file.name
        with closing(SharedFrames(path, os.stat(path), (count, height, width))) as shared:
            yield shared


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


class EpisodeLogger(AbstractContextManager["EpisodeLogger"]):
    """Use one in one thread. Until its first step it can be sent to another process."""

    def __init__(
        self, shared: SharedFrames, slot: int, folder: Path, stem: str, shaping: Shaping, keeps_data: bool
    ) -> None:
        self._shared, self._slot, self._shaping = shared, slot, shaping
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
        self._shared.write(self._slot, self._counters, frame)

    def step(
        self, action: Any, observation: Any, reward: Any, terminated: Any, truncated: Any, frame: Any = None
    ) -> None:
        """The action, and what `step` returned for it. A reward that is not finite is counted, and left out of sums."""
        if any(isinstance(part, Mapping) or np.size(_plain(part)) != 1 for part in (reward, terminated, truncated)):
            raise UsageError("a logger takes one reward and two flags; for several agents, their sum and the episode's")
        reward, terminated, truncated, plain = float(reward), bool(terminated), bool(truncated), _plain(action)
        shaped, counters = self._shaped(plain, reward), self._counters
        episode, length = int(counters["episode"]), int(counters["episode_length"])
        self._write_step(episode, length + 1, json.dumps(plain), reward, shaped, int(terminated), int(truncated))
        if self._data is not None:
            self._data.add(episode, length, action, observation, reward, terminated, truncated)
        if not length:  # till now it was the last episode's, for the label
            counters["episode_reward"] = 0
        counters["steps"] += 1
        counters["episode_length"] += 1
        if math.isfinite(reward):
            counters["reward"] += reward
            counters["episode_reward"] += reward
            counters["shaped_reward"] += shaped
            counters["episode_shaped_reward"] += shaped
        else:
            counters["non_finite_rewards"] += 1
            counters["episode_non_finite"] += 1
        if terminated or truncated:
            counters["episodes"] += 1
            counters["terminations" if terminated else "truncations"] += 1
            self._end_episode(terminated, truncated)
        self.show(frame)

    def _shaped(self, action: Any, reward: float) -> float:
        is_change = action != self._last_action and not _is_idle(action)
        self._last_action = action
        clipped = max(-1.0, min(1.0, reward)) if self._shaping.clip and math.isfinite(reward) else reward
        return clipped - self._shaping.action_penalty if is_change else clipped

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
            for part in filter(None, (file, self._data, self._shared)):
                cleanup.callback(part.close)  # type: ignore[attr-defined]
            self._end_episode(False, False)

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
    if isinstance(action, dict):
        action = list(action.values())
    return all(map(_is_idle, action)) if isinstance(action, list) else not action


class Transitions:
    """As a data set that `envaudit data` reads."""

    def __init__(self, folder: Path, slot: int) -> None:
        self._writer, self._slot = JsonWriter(folder, worker=slot, packed_columns=PACKED), slot
        self._rows: list[tuple[Any, ...]] = []
        self._observation: Any = None

    def begin(self, observation: Any) -> None:
        self._observation = _kept(observation)

    def add(self, episode: int, step: int, action: Any, observation: Any, *outcome: Any) -> None:
        """The action is paired with the observation that came before it."""
        if self._observation is None or observation is None:
            raise UsageError("to keep data, give the logger the observation of each reset and step")
        before, after = self._observation, _kept(observation)
        self._rows.append(((self._slot << 32) + episode, step, before, _kept(action), after, *outcome))
        self._observation = None if any(outcome[1:]) else after
        if len(self._rows) >= min(_MOST_ROWS, _MOST_BYTES / max(1, size_of(after))):
            self.flush()

    def flush(self) -> None:
        rows, self._rows = self._rows, []
        if rows:
            self._writer.write(SampleBatch(dict(zip(_DATA_COLUMNS, map(stacked, zip(*rows))))))

    def close(self) -> None:
        self._writer.close()


def _kept(value: Any) -> Any:
    """The environment may write into its arrays again. A tensor, on any device, becomes an array."""
    if isinstance(value, dict):
        return {key: _kept(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(_kept, value))
    return value.detach().cpu().numpy().copy() if hasattr(value, "detach") else copy.deepcopy(value)

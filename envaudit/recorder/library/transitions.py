"""One environment's transitions, as a data set that `envaudit data` reads."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

from envaudit.core.errors import UsageError
from envaudit.offline.batches.batch import SampleBatch, size_of, stacked
from envaudit.offline.batches.recording import PACKED
from envaudit.offline.batches.writer import JsonWriter

_COLUMNS = ("eps_id", "t", "obs", "actions", "new_obs", "rewards", "terminateds", "truncateds")
_MOST_ROWS, _MOST_BYTES = 500, 1 << 20
"""Of one line. A long episode takes several, so that memory does not grow with it."""


class Transitions:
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
            self._writer.write(SampleBatch(dict(zip(_COLUMNS, map(stacked, zip(*rows))))))

    def close(self) -> None:
        self._writer.close()


def _kept(value: Any) -> Any:
    """The environment may write into its arrays again. A tensor, on any device, becomes an array."""
    if isinstance(value, dict):
        return {key: _kept(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(_kept, value))
    return value.detach().cpu().numpy().copy() if hasattr(value, "detach") else copy.deepcopy(value)

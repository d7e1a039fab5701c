"""Sample batches, of one policy or of several, and their columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Union

import numpy as np

from envaudit.core.errors import DataError

DEFAULT_POLICY = "default_policy"
FLAGS = ("terminateds", "truncateds", "dones")
_COUNTED = ("rewards", "actions", "obs", "new_obs", "eps_id", "agent_index", "t", "seed", "action_prob", *FLAGS)
"""These have a row for each step. A recurrent policy's columns may have one for each sequence."""
_NUMERIC = ("rewards", "t", "action_prob", "action_logp", *FLAGS)

Column = Any
"""An array with time as its first axis, or a dict or tuple of columns."""


def mapped(change: Callable[..., Any], *columns: Column) -> Any:
    """Applies `change` to the arrays that lie at the same place in each column."""
    first = columns[0]
    if isinstance(first, dict):
        return {key: mapped(change, *(column[key] for column in columns)) for key in first}
    if isinstance(first, tuple):
        return tuple(mapped(change, *parts) for parts in zip(*columns))
    return change(*columns)


def length_of(column: Column) -> int | None:
    """None if it has no rows to count, or its parts disagree."""
    if isinstance(column, np.ndarray):
        return len(column) if column.ndim else None
    if not isinstance(column, (dict, tuple)):
        return None
    parts = column.values() if isinstance(column, dict) else column
    lengths = {length_of(part) for part in parts if not (isinstance(part, (dict, tuple)) and not part)}
    return lengths.pop() if len(lengths) == 1 else None


def pick(column: Column, rows: Any) -> Any:
    """One row for an index; a column for a slice or an array of indices."""
    return column[rows] if isinstance(column, np.ndarray) else mapped(lambda array: array[rows], column)


def size_of(value: Any) -> int:
    """Roughly its bytes, of a column or of one value."""
    if isinstance(value, np.ndarray):
        return sum(map(size_of, value.flat)) if value.dtype.kind == "O" else int(value.nbytes)
    if isinstance(value, dict):
        return sum(map(size_of, value.values()))
    if isinstance(value, (list, tuple)):
        return sum(map(size_of, value))
    return len(value) if isinstance(value, (str, bytes)) else 8


def objects(values: Sequence[Any]) -> Column:
    return np.fromiter(values, object, len(values))


def stacked(values: Sequence[Any]) -> Column:
    """Rows of one form become arrays; others stay as they are, in an array of objects."""
    first = values[0]
    if isinstance(first, dict) and first:
        if all(isinstance(value, dict) and value.keys() == first.keys() for value in values):
            return {key: stacked([value[key] for value in values]) for key in first}
    elif isinstance(first, tuple) and first:
        if all(isinstance(value, tuple) and len(value) == len(first) for value in values):
            return tuple(stacked(parts) for parts in zip(*values))
    elif all(map(_is_numeric, values)) and len(set(map(np.shape, values))) == 1:
        return np.array(values)
    return objects(values)


def _is_numeric(value: Any) -> bool:
    is_numpy = isinstance(value, (np.ndarray, np.generic))
    return isinstance(value, (bool, int, float)) or (is_numpy and value.dtype.kind in "biufc")


def as_column(value: Any) -> Column:
    if isinstance(value, (dict, tuple)):
        return mapped(as_column, value)
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return objects(value)
    try:
        array = np.array(value)
    except (ValueError, OverflowError):  # rows of different lengths
        return objects(value)
    return objects(value) if array.dtype.kind == "U" and isinstance(value, list) else array


class SampleBatch(dict[str, Column]):
    """Columns by name, and `count` rows."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        super().__init__({name: as_column(value) for name, value in columns.items()})
        names = [name for name in _COUNTED if name in self] or list(self)[:1]
        lengths = {length_of(self[name]) for name in names}
        if len(lengths) != 1 or (count := lengths.pop()) is None:
            raise DataError(f"the columns {', '.join(names)} do not have one length" if names else "it has no columns")
        self.count: int = count
        for name in ("eps_id", "agent_index", "seed", *_NUMERIC):
            column = self.get(name)
            if column is not None and not (
                isinstance(column, np.ndarray)
                and column.shape == (count,)
                and (column.dtype.kind in "biuf" or (name not in _NUMERIC and all(map(_is_name, column))))
            ):
                raise DataError(f"{name} does not hold one {'number' if name in _NUMERIC else 'id'} for each row")

    @property
    def policy_batches(self) -> dict[str, SampleBatch]:
        return {DEFAULT_POLICY: self}

    @property
    def ends(self) -> Any:
        """Whether each row is the last of its episode."""
        return np.any([np.zeros(self.count, bool), *(self[name] for name in FLAGS if name in self)], axis=0)

    def take(self, rows: Any) -> SampleBatch:
        """By a slice or an array of indices. Columns that do not have a row for each step are left out."""
        names = [name for name, column in self.items() if length_of(column) == self.count]
        return SampleBatch({name: pick(self[name], rows) for name in names})

    def split_by_episode(self) -> list[SampleBatch]:
        """Wherever the episode or the agent changes, and after each end."""
        breaks = self.ends[:-1]
        for ids in (self[name] for name in ("eps_id", "agent_index") if name in self):
            breaks = breaks | (ids[1:] != ids[:-1])
        edges = [0, *(np.flatnonzero(breaks) + 1), self.count]
        if len(edges) == 2:
            return [self] if self.count else []
        return [self.take(slice(*span)) for span in zip(edges, edges[1:])]

    @staticmethod
    def concat(batches: Sequence[SampleBatch]) -> SampleBatch:
        """Keeps the columns that all of them have."""
        if len(batches) == 1:
            return batches[0]
        names = [name for name in batches[0] if all(length_of(batch.get(name)) == batch.count for batch in batches)]
        try:
            columns = [{name: batch[name] for name in names} for batch in batches]
            return SampleBatch(mapped(lambda *parts: np.concatenate(parts), *columns))
        except (ValueError, LookupError, TypeError) as error:
            raise DataError(f"batches of different shapes cannot be joined: {error}") from error


def _is_name(value: Any) -> bool:
    return value is None or isinstance(value, (str, int))


@dataclass(frozen=True)
class MultiAgentBatch:
    policy_batches: dict[str, SampleBatch]
    count: int
    """Of the environment's steps, not of the agents' rows."""


Batch = Union[SampleBatch, MultiAgentBatch]


def log_probabilities(batch: SampleBatch) -> Any:
    """Of the actions, under the policy that took them; None if the batch does not have them."""
    if "action_logp" in batch:
        return batch["action_logp"].astype(float)
    with np.errstate(all="ignore"):
        return np.log(batch["action_prob"].astype(float)) if "action_prob" in batch else None

"""A column: an array with time as its first axis, or a dict or tuple of columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Column = Any


def mapped(change: Callable[..., Any], *columns: Column) -> Any:
    """Applies `change` to the arrays that lie at the same place in each column."""
    first = columns[0]
    if isinstance(first, dict):
        return {key: mapped(change, *(each[key] for each in columns)) for key in first}
    if isinstance(first, tuple):
        return tuple(mapped(change, *parts) for parts in zip(*columns))
    return change(*columns)


def length_of(column: Column) -> int | None:
    """None if it has no rows to count, or its parts disagree."""
    if isinstance(column, np.ndarray):
        return len(column) if column.ndim else None
    parts = column.values() if isinstance(column, dict) else column if isinstance(column, tuple) else ()
    lengths = {length_of(part) for part in parts if not (isinstance(part, (dict, tuple)) and not part)}
    return lengths.pop() if len(lengths) == 1 else None


def pick(column: Column, rows: Any) -> Any:
    """One row for an index; a column for a slice or an array of indices."""
    return column[rows] if isinstance(column, np.ndarray) else mapped(lambda array: array[rows], column)


def size_of(value: Any) -> int:
    """Roughly its bytes, of a column or of one value."""
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return int(value.nbytes)
    if isinstance(value, np.ndarray):
        return sum(map(size_of, value.flat))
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
        if all(isinstance(each, dict) and each.keys() == first.keys() for each in values):
            return {key: stacked([each[key] for each in values]) for key in first}
    elif isinstance(first, tuple) and first:
        if all(isinstance(each, tuple) and len(each) == len(first) for each in values):
            return tuple(stacked(parts) for parts in zip(*values))
    elif len({np.shape(each) for each in values} if all(map(_is_numeric, values)) else ()) == 1:
        return np.array(values)
    return objects(values)


def _is_numeric(value: Any) -> bool:
    return isinstance(value, (bool, int, float)) or (
        isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc"
    )

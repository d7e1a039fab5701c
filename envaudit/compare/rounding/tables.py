"""The numbers of a trajectory as a table, in which plays are held against their controls and each other."""

from collections import defaultdict
from typing import Any

import numpy as np

from envaudit.core.frames import unpack
from envaudit.trajectory.difference import Leniency
from envaudit.trajectory.encoding import SUMS, sums_of
from envaudit.trajectory.numbers import as_numbers, leaves, without_ignored
from envaudit.trajectory.record import FIELDS, Trajectory

Array = np.ndarray[Any, Any]
Table = dict[str, Array]
"""By field: a row for each step from 0 on, and a column for each element. NaN stands where a field had no value."""


def table_of(trajectory: Trajectory, leniency: Leniency) -> Table:
    cells: dict[str, dict[int, Array]] = defaultdict(dict)
    for outcome in trajectory.outcomes:
        if outcome.is_reset and outcome.step:
            continue
        for root, node in zip(FIELDS, unpack(outcome.encoded), strict=True):
            for path, leaf in leaves(root, node):
                numbers = as_numbers(leaf)
                if numbers is None or leniency.ignores(path):
                    continue
                numbers = without_ignored(path, numbers, leniency)
                if numbers.size <= SUMS:
                    cells[path][outcome.step] = numbers
                elif numbers.dtype.kind == "f":
                    cells[path][outcome.step] = sums_of(numbers)
    return {path: _column(by_step, trajectory.steps) for path, by_step in cells.items()}


def _column(by_step: dict[int, Array], steps: int) -> Array:
    size = next(iter(by_step.values())).size
    column = np.full((steps + 1, size), np.nan)
    for step, numbers in by_step.items():
        if numbers.size == size:
            column[step] = numbers.reshape(-1)
    return np.where(np.isinf(column), np.nan, column)


def rows_of(table: Table) -> int:
    return max(map(len, table.values()), default=0)


def fitted(table: Table, field: str, like: Array) -> Array:
    """The field in the shape of another table's, with NaN where this one has nothing."""
    column, own = np.full(like.shape, np.nan), table.get(field)
    if own is not None and own.shape[1] == like.shape[1]:
        column[: len(own)] = own[: len(like)]
    return column

"""The numbers inside encoded values, and how exact they can be."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from envaudit.core.frames import unpack
from envaudit.trajectory import tags
from envaudit.trajectory.decoding import Node, array_of, decode, node_of, pairs_of, split_array
from envaudit.trajectory.difference import child_path, element_path
from envaudit.trajectory.leniency import Leniency, keys_of
from envaudit.trajectory.record import Trajectory

_PRECISIONS = {2: 2e-3, 4: 2e-6, 8: 1e-12}
"""By a float's bytes: the share of a value that the rounding errors of one step can add up to."""
_SURVEYED_CALLS = 20
_DIGEST_BYTES = 32


@dataclass(frozen=True)
class Scale:
    precision: float
    """That of the coarsest float type among the actions and observations."""
    floor: float
    """Smaller values are held against this one, as they may be the difference of two large ones."""


def precision_of(dtype: np.dtype[Any]) -> float:
    return _PRECISIONS.get(dtype.itemsize, 0.0) if dtype.kind == "f" else 0.0


def as_numbers(node: Node) -> np.ndarray[Any, Any] | None:
    """None for all but a real number, a flag, or an array of them. An array that is kept as its sums gives those."""
    tag, payload = node
    if tag == tags.SUMMED_ARRAY:
        dtype, _, data = split_array(payload)
        array = np.frombuffer(data[_DIGEST_BYTES:], dtype)
    elif tag in (tags.ARRAY, tags.SCALAR):
        array = array_of(payload)
    elif tag in (tags.FLOAT, tags.INT, tags.BOOL):
        array = np.asarray(decode(node))
    else:
        return None
    return array if array.dtype.kind in "biuf" else None


def without_ignored(path: str, array: np.ndarray[Any, Any], leniency: Leniency) -> np.ndarray[Any, Any]:
    """With 0 for each element that is ignored."""
    if not array.ndim or not any(len(keys_of(field)) > len(keys_of(path)) for field in leniency.ignored):
        return array
    return np.where(_ignored_elements(path, array.shape, leniency), np.zeros((), array.dtype), array)


@functools.lru_cache(maxsize=256)
def _ignored_elements(path: str, shape: tuple[int, ...], leniency: Leniency) -> np.ndarray[Any, Any]:
    flags = [leniency.ignores(element_path(path, index, shape)) for index in range(math.prod(shape))]
    return np.array(flags, bool).reshape(shape)


def leaves(path: str, node: Node) -> Iterator[tuple[str, Node]]:
    """Each value without parts, with its field. An instance stands for its class, before its attributes."""
    tag, payload = node
    if tag == tags.DICT and payload:
        for key, item in pairs_of(payload):
            yield from leaves(child_path(path, key), item)
    elif tag in (tags.LIST, tags.TUPLE, tags.OBJECTS) and payload:
        first = -1 if tag == tags.OBJECTS else 0  # its shape comes before its items
        for index, item in enumerate(unpack(payload), first):
            yield from leaves(f"{path}[{index}]", item)
    elif tag == tags.INSTANCE:
        _, attributes = unpack(payload)
        yield path, node
        for key, item in pairs_of(attributes[1]):
            yield from leaves(child_path(path, key, attribute=True), item)
    else:
        yield path, node


def scale_of(trajectories: Iterable[Trajectory]) -> Scale:
    """The floor is 1, or the largest observed float where all of them are smaller."""
    precision, largest = _PRECISIONS[8], 0.0
    for trajectory in trajectories:
        stride = max(1, len(trajectory.outcomes) // _SURVEYED_CALLS) | 1  # odd, so that two agents both get a turn
        observations = [next(unpack(outcome.encoded)) for outcome in trajectory.outcomes[::stride]]
        actions = list(map(node_of, trajectory.actions[::stride]))
        for number, node in enumerate([*observations, *actions]):
            for _, leaf in leaves("", node):
                if leaf[0] == tags.LARGE_ARRAY:
                    precision = max(precision, precision_of(split_array(leaf[1])[0]))
                elif (array := as_numbers(leaf)) is not None and array.dtype.kind == "f":
                    precision = max(precision, precision_of(array.dtype))
                    if number < len(observations):
                        largest = max(largest, float(abs(array[np.isfinite(array)]).max(initial=0)))
    return Scale(precision, min(1.0, largest) or 1.0)

"""The numbers inside encoded values: how exact they can be, and which never vary. A replay says little about those."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from envaudit.core.frames import unpack
from envaudit.trajectory import tags
from envaudit.trajectory.decoding import Node, array_of, decode, node_of, pairs_of, split_array
from envaudit.trajectory.difference import Leniency, child_path, element_path, keys_of
from envaudit.trajectory.record import FIELDS, Trajectory

_PRECISIONS = {2: 2e-3, 4: 2e-6, 8: 1e-12}
"""By a float's bytes: the share of a value that the rounding errors of one step can add up to."""
_SURVEYED_CALLS = 20
_DIGEST_BYTES = 32
MOST_RANGES = 4
"""More runs of constant elements than this are given as a count."""
_BLOCK = 64

_Groups = list[set[Node]]
"""The values of one field. It is constant if it is so within each group."""
_Masks = dict[str, Any]
"""For each field, True, or which elements of its array."""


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


def constant_fields(trajectories: Iterable[Trajectory]) -> list[str]:
    """Of the observation and the reward. An array that is recorded by its digest counts as one value."""
    return _names(_overall(trajectories))


def results_of(trajectories: Iterable[Trajectory]) -> dict[str, set[float]]:
    """All that their steps returned as `reward`, `terminated` and `truncated`, for any agent."""
    steps = {outcome.encoded for trajectory in trajectories for outcome in trajectory.outcomes if not outcome.is_reset}
    rows = {tuple(itertools.islice(unpack(encoded), 1, 4)) for encoded in steps}
    return {field: _numbers_in({row[place] for row in rows}) for place, field in enumerate(FIELDS[1:4])}


def _numbers_in(nodes: Iterable[Node]) -> set[float]:
    arrays = (as_numbers(leaf) for node in nodes for _, leaf in leaves("", node))
    return {number for array in arrays if array is not None for number in array.ravel().tolist()}


def newly_constant(before: Iterable[Trajectory], after: Iterable[Trajectory]) -> list[str]:
    known, fresh = _overall(before), {}
    for path, mask in _overall(after).items():
        earlier: Any = next((known[name] for name in known if path == name or path.startswith(f"{name}[")), False)
        is_alike = np.ndim(earlier) == 0 or np.shape(mask) in ((), earlier.shape)
        fresh[path] = np.logical_and(mask, np.logical_not(earlier)) if is_alike else mask
    return _names(fresh)


def unmoved_fields(trajectories: Iterable[Trajectory], precision: float) -> list[str]:
    """The parts of the observation that no step moved by more than `precision`, though a reset may have."""
    episodes: list[list[Node]] = []
    for outcome in (outcome for trajectory in trajectories for outcome in trajectory.outcomes):
        if outcome.is_reset:
            episodes.append([])
        episodes[-1].append(next(unpack(outcome.encoded)))
    groups = [set(episode) for episode in episodes if len(episode) > 1]
    return _names(dict(_constant("observation", groups, precision))) if groups else []


def _overall(trajectories: Iterable[Trajectory]) -> _Masks:
    observations, rewards = set(), set()
    for trajectory in trajectories:
        for outcome in trajectory.outcomes:
            fields = unpack(outcome.encoded)
            observations.add(next(fields))
            if not outcome.is_reset:
                rewards.add(next(fields))
    return dict([*_constant("reward", [rewards]), *_constant("observation", [observations])]) if rewards else {}


def _constant(path: str, groups: _Groups, precision: float = 0.0) -> Iterator[tuple[str, Any]]:
    kinds = {tag for values in groups for tag, _ in values}
    if all(len(values) == 1 for values in groups):
        yield path, True
    elif kinds in ({tags.DICT}, {tags.TUPLE}, {tags.LIST}):
        parts: dict[Any, dict[int, set[Node]]] = {}
        for number, values in enumerate(groups):
            for tag, payload in values:
                for key, item in pairs_of(payload) if tag == tags.DICT else enumerate(unpack(payload)):
                    parts.setdefault(key, {}).setdefault(number, set()).add(item)
        for key in sorted(parts):
            place = f"{path}[{key}]" if isinstance(key, int) else child_path(path, key)
            yield from _constant(place, list(parts[key].values()), precision)
    elif kinds == {tags.ARRAY}:
        dtypes_and_shapes = {tuple(payload[:80].split(b";", 2)[:2]) for values in groups for _, payload in values}
        if len(dtypes_and_shapes) == 1:
            masks = [_constant_elements([payload for _, payload in values], precision) for values in groups]
            yield path, np.logical_and.reduce(masks)


def _constant_elements(payloads: list[bytes], precision: float) -> np.ndarray[Any, Any]:
    dtype, shape, data = split_array(payloads[0])
    start, is_inexact = len(payloads[0]) - len(data), precision > 0 and dtype.kind == "f"
    first = np.frombuffer(data, dtype if is_inexact else np.uint8)
    same = np.ones(len(first), bool)
    for index in range(0, len(payloads) if data else 0, _BLOCK):
        joined = b"".join(payload[start:] for payload in payloads[index : index + _BLOCK])
        block = np.frombuffer(joined, first.dtype).reshape(-1, len(first))
        if is_inexact:
            with np.errstate(all="ignore"):
                is_near = abs(block - first) <= precision * np.fmin(1, abs(block).max())
            same &= ((block == first) | is_near).all(axis=0)
        else:
            same &= (block == first).all(axis=0)
    return np.asarray(same.reshape(-1, 1 if is_inexact else dtype.itemsize).all(axis=1)).reshape(shape)


def _names(masks: _Masks) -> list[str]:
    names = []
    for path, mask in masks.items():
        edges = np.flatnonzero(np.diff(np.concatenate([[0], np.ravel(mask), [0]])))
        if np.ndim(mask) == 0:
            if mask:
                names.append(path)
        elif mask.ndim == 1 and len(edges) <= 2 * MOST_RANGES:
            for start, end in zip(edges[::2], edges[1::2]):
                names.append(f"{path}[{start}]" if end == start + 1 else f"{path}[{start}:{end}]")
        elif mask.any():
            names.append(f"{path} ({mask.sum()} of {mask.size} elements)")
    return names

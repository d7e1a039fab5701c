"""Which fields never varied. A replay says little about those."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from envaudit.core.frames import unpack
from envaudit.trajectory import tags
from envaudit.trajectory.decoding import Node, pairs_of, split_array
from envaudit.trajectory.difference import child_path
from envaudit.trajectory.record import Trajectory

MOST_RANGES = 4
"""More runs of constant elements than this are given as a count."""
_BLOCK = 64

_Groups = list[set[Node]]
"""The values of one field. It is constant if it is so within each group."""
_Masks = dict[str, Any]
"""For each field, True, or which elements of its array."""


def constant_fields(trajectories: Iterable[Trajectory]) -> list[str]:
    """Of the observation and the reward. An array that is recorded by its digest counts as one value."""
    return _names(_overall(trajectories))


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
    elif kinds == {tags.ARRAY} and _are_of_one_form(groups):
        masks = [_constant_elements([payload for _, payload in values], precision) for values in groups]
        yield path, np.logical_and.reduce(masks)


def _are_of_one_form(groups: _Groups) -> bool:
    """Whether all these arrays have the same dtype and shape."""
    return len({tuple(payload[:80].split(b";", 2)[:2]) for values in groups for _, payload in values}) == 1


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

"""Which fields never varied. A replay says little about those."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from envaudit.core.frames import unpack
from envaudit.trajectory import tags
from envaudit.trajectory.decoding import Node, pairs_of, split_array
from envaudit.trajectory.difference import child_path
from envaudit.trajectory.record import Trajectory

MOST_RANGES = 4
"""More runs of constant elements than this are given as a count."""
_BLOCK = 64


def constant_fields(trajectories: Iterable[Trajectory]) -> list[str]:
    """Of the observation and the reward. An array that is recorded by its digest counts as one value."""
    observations, rewards = set(), set()
    for trajectory in trajectories:
        for outcome in trajectory.outcomes:
            fields = unpack(outcome.encoded)
            observations.add(next(fields))
            if not outcome.is_reset:
                rewards.add(next(fields))
    if not rewards:
        return []
    return [*_constant("reward", rewards), *_constant("observation", observations)]


def _constant(path: str, values: set[Node]) -> Iterator[str]:
    kinds = {tag for tag, _ in values}
    if len(values) == 1:
        yield path
    elif kinds == {tags.DICT}:
        by_key: dict[Node, set[Node]] = {}
        for _, payload in values:
            for key, item in pairs_of(payload):
                by_key.setdefault(key, set()).add(item)
        for key in sorted(by_key):
            yield from _constant(child_path(path, key), by_key[key])
    elif kinds in ({tags.TUPLE}, {tags.LIST}):
        for index, items in enumerate(zip(*(unpack(payload) for _, payload in values))):
            yield from _constant(f"{path}[{index}]", set(items))
    elif kinds == {tags.ARRAY}:
        yield from _constant_elements(path, [payload for _, payload in values])


def _constant_elements(path: str, payloads: list[bytes]) -> Iterator[str]:
    dtype, shape, data = split_array(payloads[0])
    header = payloads[0][: len(payloads[0]) - len(data)]
    if not all(payload.startswith(header) for payload in payloads):
        return
    first = np.frombuffer(payloads[0], np.uint8)
    same = np.ones(len(first), bool)
    for start in range(0, len(payloads), _BLOCK):
        block = np.frombuffer(b"".join(payloads[start : start + _BLOCK]), np.uint8).reshape(-1, len(first))
        same &= (block == first).all(axis=0)
    constant = same[len(header) :].reshape(-1, dtype.itemsize).all(axis=1)
    edges = np.flatnonzero(np.diff(np.concatenate([[0], constant, [0]])))
    if len(shape) == 1 and len(edges) <= 2 * MOST_RANGES:
        for start, end in zip(edges[::2], edges[1::2]):
            yield f"{path}[{start}]" if end == start + 1 else f"{path}[{start}:{end}]"
    elif constant.any():
        yield f"{path} ({constant.sum()} of {constant.size} elements)"

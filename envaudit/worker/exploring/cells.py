"""Sorts an environment's states into cells, by its small attributes and its observation."""

from __future__ import annotations

import functools
import itertools
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from envaudit.worker.apis import Adapter
from envaudit.worker.attributes import Path, small_values, value_at

_MOST_FLOATS, _MOST_READ_FLOATS, _MOST_WHOLE_NUMBERS, _FEW_WHOLE_NUMBERS = 8, 64, 1024, 8
"""With more moving floats than the first, hardly any state comes twice, so they are left out."""
_BINS = 64
"""The range that the floats have in random play is cut into about so many cells."""
_CLOCK_SHARE = 0.8
"""A number that moves one way in such a share of the steps tells the time, and nothing else."""
_SCAN_EVERY = 32
"""Of the steps. In the others, only the attributes that have ever moved are read."""


class Cell(NamedTuple):
    coarse: Hashable
    """The environment's own attributes and flags, and its few observed numbers."""
    fine: Hashable
    """What else tells two states apart: the attributes of the objects that it holds, and the rest that is observed."""


class CellReader:
    """`learn` hears of each call of a random play, `settle` follows, and `read` then gives cells."""

    def __init__(self, env: Adapter, is_own_class: Callable[[type], bool]) -> None:
        self._env = env
        self._is_own_class: Callable[[type], bool] = functools.cache(is_own_class)
        self._find_roots()
        self._start: dict[Path, Any] = {}
        """As they were when the episode began."""
        self._episodes: list[list[tuple[dict[Path, Any], dict[Path, Any]]]] = []
        self._clocks: set[Path] = set()
        self._moving: list[Path] = []
        self._widths: dict[Path, Any] = {}
        """Of the bins of each array of floats. An element that does not move has an infinite one."""
        self._bins_attributes = False
        self._reads = 0

    def _find_roots(self) -> None:
        """Again after a reset, which may have made a new instance."""
        layers = self._env.layers()
        self._roots = [layer for layer in layers if self._is_own_class(type(layer))] or layers[-1:]

    @property
    def has_floats(self) -> bool:
        return bool(self._widths)

    def learn(self, is_reset: bool) -> None:
        if is_reset:
            self._find_roots()
            self._episodes.append([])
        floats = {path: leaf.astype(float) for path, leaf in self._observed() if _is_small_floats(leaf)}
        self._episodes[-1].append((self._scan(), floats))

    def settle(self) -> None:
        attributes = [[values for values, _ in episode] for episode in self._episodes]
        pairs = [pair for episode in attributes for pair in zip(episode, episode[1:])]
        changes: dict[Path, list[tuple[Any, Any]]] = defaultdict(list)
        for before, after in pairs:
            for path, value in after.items():
                if value != before.get(path):
                    changes[path].append((before.get(path), value))
        self._clocks = {path for path, moves in changes.items() if _is_clock(moves, len(pairs))}
        self._moving = [path for path in changes if path not in self._clocks and not _has_floats(changes[path][-1][1])]
        widths = _widths([[floats for _, floats in episode] for episode in self._episodes])
        if widths is not None and not widths:
            floats = [path for path in changes if path not in self._clocks and path not in self._moving]
            self._bins_attributes = True
            chosen = [[{path: values.get(path) for path in floats} for values in episode] for episode in attributes]
            widths = _widths([list(map(_as_floats, episode)) for episode in chosen])
        self._widths, self._episodes = widths or {}, []

    def begin(self, start: dict[Path, Any] | None) -> dict[Path, Any]:
        """After a seeded reset. Takes what it returned for that seed before."""
        self._find_roots()
        self._start = self._scan() if start is None else start
        return self._start

    def read(self) -> Cell:
        self._reads += 1
        if self._reads % _SCAN_EVERY == 0:
            known = {*self._moving, *self._clocks}
            moved = (path for path, value in self._scan().items() if value != self._start.get(path))
            self._moving += [path for path in moved if path not in known and not _has_floats(self._value(path))]
        own: list[Hashable] = []
        held: list[Hashable] = []
        for path in self._moving:
            if (value := self._value(path)) != self._start.get(path) and not _has_floats(value):
                (own if len(path) == 2 or isinstance(value, bool) else held).append((path, value))
        if all(len(path) > 2 for path in self._moving):
            own, held = own + held, []
        floats = _as_floats({path: self._value(path) for path in self._widths if self._bins_attributes})
        for path, leaf in self._observed():
            if leaf.dtype.kind == "f":
                floats.setdefault(path, leaf)
            elif leaf.size <= _FEW_WHOLE_NUMBERS and leaf.dtype.kind in "biu":
                own.append(leaf.tobytes())
            elif leaf.size <= _MOST_WHOLE_NUMBERS and leaf.dtype.kind != "O":
                (held if self._moving else own).append(zlib.crc32(leaf.tobytes()))
        for path, width in self._widths.items():
            if path in floats and floats[path].shape == width.shape:
                own.append((np.floor(floats[path] / width) + 0.0).tobytes())
        return Cell(tuple(own), tuple(held))

    def _value(self, path: Path) -> Any:
        return value_at(self._roots, path)

    def _scan(self) -> dict[Path, Any]:
        return small_values(self._roots, self._is_own_class)

    def _observed(self) -> Iterator[tuple[Path, Any]]:
        return leaves_of(self._env.returned[0])


def leaves_of(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The numbers and texts in a returned value, as arrays."""
    if isinstance(value, np.ndarray):
        yield path, value
    elif isinstance(value, (np.generic, int, float, str)):
        yield path, np.asarray(value)
    elif isinstance(value, (Mapping, tuple, list)):
        parts = value.items() if isinstance(value, Mapping) else enumerate(value)
        for key, part in itertools.islice(parts, _MOST_READ_FLOATS):
            yield from leaves_of(part, (*path, key))


def _is_small_floats(leaf: Any) -> bool:
    return bool(leaf.dtype.kind == "f" and leaf.size <= _MOST_READ_FLOATS)


def _has_floats(value: Any) -> bool:
    """A count that is kept as a float is not one."""
    parts = value if isinstance(value, tuple) else (value,)
    return any(isinstance(part, float) and not part.is_integer() for part in parts)


def _as_floats(values: Mapping[Path, Any]) -> dict[Path, Any]:
    arrays = ((path, np.asarray(value)) for path, value in values.items())
    return {path: array.astype(float) for path, array in arrays if array.dtype.kind in "iuf"}


def _is_clock(moves: list[tuple[Any, Any]], steps: int) -> bool:
    numbers = [move for move in moves if all(isinstance(value, (int, float)) for value in move)]
    rises = sum(after > before for before, after in numbers)
    return max(rises, len(numbers) - rises) >= _CLOCK_SHARE * steps


def _widths(episodes: list[list[dict[Path, Any]]]) -> dict[Path, Any] | None:
    """None where too many floats move."""
    spans: dict[Path, Any] = {}
    for episode in episodes:
        for path in dict.fromkeys(path for floats in episode for path in floats):
            rows = [floats[path] for floats in episode if path in floats]
            if len({row.shape for row in (*rows, spans.get(path, rows[0]))}) == 1:
                span = np.ptp(np.nan_to_num(np.array(rows), posinf=0, neginf=0), axis=0)
                spans[path] = np.maximum(spans.get(path, 0), span)
    moving = sum(int(np.count_nonzero(span)) for span in spans.values())
    if moving > _MOST_FLOATS:
        return None
    bins = max(2, round(_BINS ** (1 / max(2, moving))))
    return {path: np.where(span > 0, span / bins, np.inf) for path, span in spans.items() if span.any()}

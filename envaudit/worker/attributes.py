"""The small values among an environment's attributes, such as a position, a flag or a counter."""

from __future__ import annotations

import itertools
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sized
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np

Path = tuple[Any, ...]
"""The number of a root, and then the names, keys and indices that lead from it to a value."""

_MOST_DEPTH, _MOST_VALUES, _MOST_PARTS, _MOST_ELEMENTS = 3, 600, 16, 1024
_PLAIN = {int, bool, str, float, type(None)}
_CONTAINERS = (list, tuple, deque, dict, set, frozenset)


def small_values(
    roots: Iterable[Any], is_entered: Callable[[type], bool], summarise: Callable[[Any], Any] | None = None
) -> dict[Path, Any]:
    """The nearest come first. Only the objects of the classes that `is_entered` are looked into."""
    found: dict[Path, Any] = {}
    waiting: deque[tuple[Path, Any]] = deque(((number,), root) for number, root in enumerate(roots))
    seen = {id(root) for _, root in waiting}
    while waiting and len(found) < _MOST_VALUES:
        path, holder = waiting.popleft()
        for key, value in _parts(holder):
            found[(*path, key)] = summary = (summarise or summary_of)(value)
            if type(value) in _PLAIN or len(path) >= _MOST_DEPTH or id(value) in seen:
                continue
            is_short = isinstance(value, _CONTAINERS) and len(value) <= _MOST_PARTS
            if (is_short and not isinstance(summary, tuple)) or is_entered(type(value)):
                seen.add(id(value))
                waiting.append(((*path, key), value))
    return found


def _parts(holder: Any) -> list[tuple[Any, Any]]:
    if isinstance(holder, (list, tuple, deque)):
        return list(enumerate(holder))
    parts = holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})
    return [
        pair
        for pair in itertools.islice(parts.items(), _MOST_VALUES)
        if type(pair[0]) in _PLAIN and not str(pair[0]).startswith("__")
    ]


def value_at(roots: list[Any], path: Path) -> Any:
    """As `small_values` gives it, without the cost of the others. None where it is not there now."""
    value: Any = roots
    try:
        for key in path:
            value = (value if isinstance(value, (list, tuple, deque, dict)) else value.__dict__)[key]
    except (LookupError, AttributeError, TypeError):
        return None
    return summary_of(value)


def summary_of(value: Any) -> Any:
    """A number, a text, or a tuple of those. A larger container stands as its length, and an object as its class."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, (np.generic, np.ndarray)):
        if value.size <= _MOST_PARTS and value.dtype.kind in "biuf":
            return tuple(value.ravel().tolist()) if value.ndim else value.item()
        if value.size <= _MOST_ELEMENTS and value.dtype.kind in "biu":
            return f"{zlib.crc32(value.tobytes()):x}"
        return value.size
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, (list, tuple)) and 0 < len(value) <= _MOST_PARTS:
        parts = [part.item() if isinstance(part, (np.number, np.bool_)) else part for part in value]
        if all(type(part) in _PLAIN for part in parts):
            return tuple(parts)
    if isinstance(value, _CONTAINERS) and isinstance(value, Sized):
        return len(value)
    return type(value).__name__


def name_of(roots: list[Any], path: Path) -> str:
    root = roots[path[0]]
    owner = root if isinstance(root, (type, ModuleType)) else type(root)
    return ".".join([owner.__name__, *map(str, path[1:])])

"""The attributes of an environment, of its wrappers, and of the classes and modules behind them.

They are digested to find a leak, restored to prove it, and nudged in their last digits to show what rounding can do.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from envaudit.trajectory.encoding import Encoder
from envaudit.trajectory.objects import tensor_maker, tensor_numbers
from envaudit.worker.apis import Adapter

Array = Any
Change = Callable[[str, Array, Array], Array]
"""Gives the new values of some floats from their path, their values, and which of them the last call moved."""

_MOST_DEPTH, _MOST_VALUES, _MOST_ELEMENTS = 6, 5000, 1 << 20
_SEARCH_EVERY = 64
_NO_STATE = (type, types.ModuleType, types.FunctionType, types.MethodType, str, bytes, int, np.integer, np.bool_)
_SNAPSHOT_BYTES = 16 << 10
_LEANING_SHARE, _RANDOM_SHARE = 1 / 8, 1 / 2
"""Of the precision, which is 16 units in the last place of a float32."""


def own_state(env: Adapter) -> dict[str, bytes]:
    layers = env.layers()
    return {
        f"{title}.{name}": _digest(value)
        for title, attributes in _by_title(env).items()
        for name, value in attributes.items()
        if not any(value is layer for layer in layers)
    }


def shared_state(env: Adapter) -> dict[str, bytes]:
    return {name: _digest(value) for name, value in _shared(env) if not isinstance(value, types.ModuleType)}


def changed(before: dict[str, bytes], after: dict[str, bytes]) -> list[str]:
    return [name for name in {**before, **after} if before.get(name) != after.get(name)]


def restore(used: Adapter, new: Adapter, names: Iterable[str]) -> None:
    ours, theirs = _by_title(used), _by_title(new)
    for title, _, name in (full.partition(".") for full in names):
        ours[title].pop(name, None)
        if name in theirs[title]:
            ours[title][name] = theirs[title][name]


def _by_title(env: Adapter) -> dict[str, dict[str, Any]]:
    return {type(layer).__name__: getattr(layer, "__dict__", {}) for layer in env.layers()}


def _shared(env: Adapter) -> Iterator[tuple[str, Any]]:
    for kind in dict.fromkeys(base for layer in env.layers() for base in type(layer).__mro__[:-1]):
        owners: list[Any] = [kind, sys.modules.get(kind.__module__)]
        for owner in filter(None, owners):
            for name, value in list(vars(owner).items()):
                if not name.startswith(("__", "_abc_")) and not callable(value):
                    yield f"{owner.__name__}.{name}", value


def _digest(value: Any) -> bytes:
    return hashlib.sha256(Encoder().encode(value)).digest()


class FloatState:
    """The state is what steps change, among the floats in the attributes of an environment and all that they hold."""

    def __init__(self, env: Adapter) -> None:
        self._env = env
        self._before: dict[str, Array] = {}
        self._moving: set[str] = set()
        """The paths of floats that a step has changed, and of all that holds them."""
        self._steps = 0

    def rewrite(self, change: Change, is_reset: bool) -> None:
        """After each call."""
        self._steps = 0 if is_reset else self._steps + 1
        self._change, self._is_reset = change, is_reset
        self._searches = self._steps & (self._steps - 1) == 0 or self._steps % _SEARCH_EVERY == 0
        self._seen: dict[int, Any] = {}
        for layer in reversed(self._env.layers()):
            self._visit(layer, (type(layer).__name__,))

    def _visit(self, value: Any, trail: tuple[str, ...]) -> Any:
        """Returns what stands in the value's place. `trail` has the paths from the environment down to it."""
        if isinstance(value, (float, np.floating)):
            floats = self._changed(np.asarray(value), trail)
            return value if floats is None else type(value)(floats)
        is_spent = len(trail) > _MOST_DEPTH or len(self._seen) > _MOST_VALUES
        if value is None or isinstance(value, _NO_STATE) or id(value) in self._seen or is_spent:
            return value
        self._seen[id(value)] = value  # kept, or a view that was made for us would pass its address on
        if isinstance(value, np.ndarray) or hasattr(type(value), "__array__"):
            return self._array(value, trail)
        if isinstance(value, tuple):
            items = list(value)
            if self._rewrite_parts(dict(enumerate(value)), items.__setitem__, trail):
                return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        elif isinstance(value, (list, deque)):
            self._rewrite_parts(dict(enumerate(value)), value.__setitem__, trail)
        elif isinstance(value, dict):
            self._rewrite_parts(value, value.__setitem__, trail)
        else:
            self._object(value, trail)
        return value

    def _object(self, value: Any, trail: tuple[str, ...]) -> None:
        attributes = getattr(value, "__dict__", None)
        if isinstance(attributes, dict):
            self._rewrite_parts(attributes, attributes.__setitem__, trail)
        if attributes and "this" not in attributes:
            return
        # Slots, or a native object such as MuJoCo's data or, behind SWIG's `this`, a body of Box2D.
        fields = {}
        kind: type = type(value)
        for name in _fields_of(kind):
            if self._searches or f"{trail[-1]}.{name}" in self._moving:
                with contextlib.suppress(Exception):
                    field = getattr(value, name)
                    if hasattr(value, "__slots__") or isinstance(field, (float, np.ndarray)):
                        fields[name] = field
        self._rewrite_parts(fields, functools.partial(setattr, value), trail)

    def _rewrite_parts(self, parts: Mapping[Any, Any], put: Callable[[Any, Any], None], trail: tuple[str, ...]) -> bool:
        is_rewritten = False
        for key, part in list(parts.items())[:_MOST_VALUES]:
            path = f"{trail[-1]}.{key}"
            if (self._searches or path in self._moving) and (new := self._visit(part, (*trail, path))) is not part:
                with contextlib.suppress(Exception):  # it can only be read
                    put(key, new)
                    is_rewritten = True
        return is_rewritten

    def _array(self, value: Any, trail: tuple[str, ...]) -> Any:
        array = value if isinstance(value, np.ndarray) else tensor_numbers(value)
        if array is None or array.dtype.kind != "f" or not 0 < array.size <= _MOST_ELEMENTS:
            return value
        if (floats := self._changed(array, trail)) is None:
            return value
        if array is not value:
            return value + (tensor_maker(type(value).__module__) or np.asarray)(floats - array)
        if not value.flags.writeable:
            return floats
        value[...] = floats
        return value

    def _changed(self, array: Array, trail: tuple[str, ...]) -> Array | None:
        path, floats = trail[-1], None
        before = self._before.get(path)
        if not self._is_reset and before is not None and before.shape == array.shape:
            moved = (array != before) & np.isfinite(array)
            if moved.any():
                self._moving.update(trail)
                floats = np.asarray(self._change(path, array, moved), array.dtype)
        self._before[path] = np.array(array if floats is None else floats)
        return floats


@functools.cache
def _fields_of(kind: type) -> list[str]:
    names = (name for name in dir(kind) if not name.startswith("__"))
    return [name for name in names if inspect.isdatadescriptor(inspect.getattr_static(kind, name, None))]


class Nudge:
    """Number 1 moves each float away from zero, number 2 toward it, and any other at random."""

    def __init__(self, number: int, precision: float) -> None:
        self._lean, self._precision = {1: 1, 2: -1}.get(number), precision
        self._rng = np.random.default_rng(number)

    def __call__(self, path: str, floats: Array, moved: Array) -> Array:
        is_inexact = floats != np.round(floats * 1024) / 1024  # a count that is kept as a float is never rounded
        return np.where(moved & is_inexact, floats * (1 + self._shares(floats.shape)), floats)

    def action(self, action: Any) -> Any:
        """Only toward zero, so that it stays within its bounds."""
        if isinstance(action, dict):
            return {key: self.action(part) for key, part in action.items()}
        if isinstance(action, np.ndarray) and action.dtype.kind == "f":
            return (action * (1 - abs(self._shares(action.shape)))).astype(action.dtype)
        return action

    def _shares(self, shape: tuple[int, ...]) -> Array:
        if self._lean is not None:
            return np.full(shape, self._lean * _LEANING_SHARE * self._precision)
        return self._rng.uniform(-1, 1, shape) * _RANDOM_SHARE * self._precision


def snapshot(state: FloatState, is_reset: bool) -> dict[str, Array]:
    """The floats that the last call moved. Positions and velocities are small, so the smallest arrays come first."""
    found: dict[str, Array] = {}
    state.rewrite(lambda path, floats, moved: found.setdefault(path, np.array(floats)), is_reset)
    kept, size = {}, 0
    for path, floats in sorted(found.items(), key=lambda item: item[1].nbytes):
        size += floats.nbytes + len(path)
        if size <= _SNAPSHOT_BYTES:
            kept[path] = floats
    return kept


def toward(theirs: Mapping[str, Array], precision: float, floor: float) -> Change:
    """Takes over another side's floats, where ours differ from them only in their last digits."""

    def change(path: str, floats: Array, moved: Array) -> Array:
        other = theirs.get(path)
        if other is None or other.shape != floats.shape:
            return floats
        return np.where(abs(floats - other) <= precision * np.maximum(abs(floats), floor), other, floats)

    return change

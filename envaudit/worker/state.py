"""The attributes of an environment, of its wrappers, and of the classes and modules behind them."""

from __future__ import annotations

import hashlib
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from envaudit.trajectory.encoding import Encoder
from envaudit.worker.apis import Adapter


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

"""From the canonical encoding back to values. Nothing is imported or called unless the caller allows it."""

from __future__ import annotations

import functools
import importlib
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from envaudit.core.frames import HEADER, unpack
from envaudit.trajectory import objects, tags

Node = tuple[bytes, bytes]
"""An encoded value, as its tag and payload."""


@dataclass(frozen=True)
class Described:
    """Stands for a value that is not rebuilt."""

    text: str

    def __repr__(self) -> str:
        return self.text


def node_of(encoded: bytes) -> Node:
    return encoded[:1], encoded[HEADER.size :]


def pairs_of(payload: bytes) -> list[tuple[Node, Node]]:
    nodes = list(unpack(payload))
    return list(zip(nodes[::2], nodes[1::2]))


def split_array(payload: bytes) -> tuple[np.dtype[Any], tuple[int, ...], bytes]:
    dtype, shape, data = payload.split(b";", 2)
    return *_parse_header(dtype, shape), data


@functools.lru_cache(maxsize=1024)
def _parse_header(dtype: bytes, shape: bytes) -> tuple[np.dtype[Any], tuple[int, ...]]:
    return np.dtype(dtype.decode()), tuple(map(int, shape.split(b","))) if shape else ()


def array_of(payload: bytes) -> np.ndarray[Any, Any]:
    dtype, shape, data = split_array(payload)
    return np.frombuffer(data, dtype).reshape(shape) if data else np.zeros(shape, dtype)


_LEAVES: dict[bytes, Callable[[bytes], Any]] = {
    tags.NONE: lambda payload: None,
    tags.BOOL: lambda payload: payload == b"\1",
    tags.INT: lambda payload: int.from_bytes(payload, "big", signed=True),
    tags.FLOAT: lambda payload: struct.unpack("<d", payload)[0],
    tags.COMPLEX: lambda payload: complex(*map(decode, unpack(payload))),
    tags.TEXT: lambda payload: payload.decode("utf-8", "surrogatepass"),
    tags.BYTES: bytes,
    tags.SCALAR: functools.lru_cache(maxsize=1024)(lambda payload: array_of(payload)[()]),
    tags.ARRAY: lambda payload: array_of(payload).copy(),
}


def decode(node: Node, revive: bool = False) -> Any:
    """The value of a node. With `revive`, which only a worker may ask for, classes are imported and rebuilt."""
    tag, payload = node
    leaf = _LEAVES.get(tag)
    if leaf is not None:
        return leaf(payload)
    if tag == tags.DICT:
        return {decode(key, revive): decode(item, revive) for key, item in pairs_of(payload)}
    if tag not in (tags.LIST, tags.TUPLE, tags.SET, tags.OBJECTS, tags.INSTANCE):
        if revive and tag != tags.NAME:
            raise ValueError(f"{_describe(node)} cannot be rebuilt")
        return _look_up(payload.decode()) if revive else Described(_describe(node))
    items = [decode(item, revive) for item in unpack(payload)]
    if tag == tags.OBJECTS:
        array = np.empty(len(items) - 1, object)
        for index, item in enumerate(items[1:]):
            array[index] = item
        return array.reshape(items[0])
    if tag == tags.INSTANCE:
        name, attributes = items
        if revive:
            return _rebuild(_look_up(name), attributes)
        return Described(f"{name.rpartition(':')[2]}({', '.join(f'{k}={v!r}' for k, v in attributes.items())})")
    return items if tag == tags.LIST else tuple(items) if tag == tags.TUPLE else frozenset(items)


def _describe(node: Node) -> str:
    tag, payload = node
    if tag in (tags.LARGE_ARRAY, tags.SUMMED_ARRAY):
        dtype, shape, digest = split_array(payload)
        return f"<{dtype} array of shape {shape}, digest {digest.hex()[:12]}>"
    if tag == tags.LARGE:
        return f"<large value, digest {payload.hex()[:12]}>"
    if tag == tags.BACK:
        return f"<back-reference {decode(node_of(payload))}>"
    return payload.decode().replace(":", ".") if tag == tags.NAME else f"<{payload.decode()}>"


def _look_up(name: str) -> Any:
    module, _, path = name.partition(":")
    return functools.reduce(getattr, filter(None, path.split(".")), importlib.import_module(module))


def _rebuild(kind: Any, attributes: dict[str, Any]) -> Any:
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return kind(**attributes)
    if isinstance(attributes.get(objects.STATE), np.ndarray) and (make := objects.tensor_maker(kind.__module__)):
        return make(attributes[objects.STATE])
    if objects.STATE in attributes or objects.ITEMS in attributes:
        raise ValueError(f"a {kind.__qualname__} cannot be rebuilt")
    arguments = attributes.pop(objects.ARGUMENTS, None)
    value = kind(*arguments) if arguments else kind.__new__(kind)
    for name, item in attributes.items():
        object.__setattr__(value, name, item)
    return value

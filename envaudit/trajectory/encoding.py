"""The canonical encoding: equal values give equal bytes in any process, and unequal values never do."""

from __future__ import annotations

import hashlib
import math
import struct
from collections.abc import Callable, Iterable, Mapping, Set
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from envaudit.core.frames import HEADER, pack
from envaudit.trajectory import objects, tags

MAX_DEPTH = 150
MAX_CONTAINERS = 200_000
INLINE_ARRAY_BYTES = 4096
SUMS = 1024
_GOLDEN = 0.6180339887498949

_DOUBLE = struct.Struct("<d")
_FLOAT_HEADER = HEADER.pack(tags.FLOAT, _DOUBLE.size)
_NAN = _FLOAT_HEADER + _DOUBLE.pack(math.nan)
_NONE, _FALSE, _TRUE = pack(tags.NONE, b""), pack(tags.BOOL, b"\0"), pack(tags.BOOL, b"\1")
_EMPTY_DICT = pack(tags.DICT, b"")
_FLOAT64_HEADER = pack(tags.SCALAR, b"<f8;;" + bytes(_DOUBLE.size))[: -_DOUBLE.size]


def _float(value: float) -> bytes:
    return _FLOAT_HEADER + _DOUBLE.pack(value) if value == value else _NAN


def _float64(value: float) -> bytes:
    return _FLOAT64_HEADER + _DOUBLE.pack(value if value == value else math.nan)


@lru_cache(maxsize=1024)
def _int(value: int) -> bytes:
    return pack(tags.INT, value.to_bytes(value.bit_length() // 8 + 1, "big", signed=True))


def _text(value: str) -> bytes:
    data = value.encode("utf-8", "surrogatepass")
    return HEADER.pack(tags.TEXT, len(data)) + data


_LEAVES: dict[type, Callable[[Any], bytes]] = {
    type(None): lambda value: _NONE,
    bool: lambda value: _TRUE if value else _FALSE,
    int: _int,
    float: _float,
    np.float64: _float64,
    complex: lambda value: pack(tags.COMPLEX, _float(value.real) + _float(value.imag)),
    str: _text,
    bytes: lambda value: pack(tags.BYTES, value),
    bytearray: lambda value: pack(tags.BYTES, bytes(value)),
    memoryview: lambda value: pack(tags.BYTES, value.tobytes()),
}
_NAN_CHECKS = {"d": slice(7, None, 8), "f": slice(3, None, 4)}
_LAYOUTS_KEPT = 4096


@lru_cache(maxsize=_LAYOUTS_KEPT)
def _dict_layout(keys: tuple[str, ...], keep_order: bool) -> list[tuple[bytes, str]]:
    layout = [(_text(key), key) for key in keys]
    return layout if keep_order else sorted(layout)


class _ArrayLayout(NamedTuple):
    header: bytes
    """The dtype and the shape."""
    prefix: bytes
    """The frame up to the array's bytes."""
    size_bytes: int
    may_need_work: bool
    """Whether the bytes can differ from the canonical ones: by their order, or by the kind of a NaN."""
    top_bytes: slice | None
    """Where a native float's sign and exponent are; a NaN has 0x7f or 0xff there."""


@lru_cache(maxsize=_LAYOUTS_KEPT)
def _array_layout(tag: bytes, dtype: np.dtype[Any], shape: tuple[int, ...]) -> _ArrayLayout | None:
    """None for a dtype whose raw bytes hold pointers or padding."""
    if dtype.kind not in "biufcSUmMV" or dtype.names or dtype.char in "gG":
        return None
    little = dtype.newbyteorder("<")
    header = f"{little.str};{','.join(map(str, shape))};".encode()
    size = dtype.itemsize * math.prod(shape)
    prefix = HEADER.pack(tag, (len(header) + size) % 2**32) + header
    top_bytes = _NAN_CHECKS.get(dtype.char) if dtype == little else None
    return _ArrayLayout(header, prefix, size, dtype.kind in "fc" or dtype != little, top_bytes)


def _canonical(value: Any) -> np.ndarray[Any, Any]:
    array = np.array(value, value.dtype.newbyteorder("<"), order="C")
    for part in {"f": (array,), "c": (array.real, array.imag)}.get(array.dtype.kind, ()):
        part[part != part] = math.nan
    return array


class Encoder:
    """Encodes values at once, so that later changes to them do not show.

    Every NaN is one value; 0.0 and -0.0 are two. The order of a dict or set is no part of its value.
    """

    def __init__(
        self,
        inline_array_bytes: float = INLINE_ARRAY_BYTES,
        keep_order: bool = False,
        inline_float_bytes: int = 0,
        sums_floats: bool = False,
    ) -> None:
        """Larger arrays stand as their digest. `keep_order` is for actions, which are handed back as they were.

        With `sums_floats`, a large array of floats stands as its digest and some sums, which tell the size of a gap.
        """
        self._sums_floats = sums_floats
        self.inline_float_bytes = inline_float_bytes
        self.inline_array_bytes = inline_array_bytes
        self.keep_order = keep_order
        self.unread: set[str] = set()
        """What was met and could not be encoded by value."""
        self.has_digests = False
        """Whether an array has stood as its digest."""
        self._ancestors: dict[int, int] = {}
        self._instances: dict[int, tuple[int, Any]] = {}
        self._containers = 0

    def encode(self, value: Any) -> bytes:
        leaf = _LEAVES.get(type(value))
        if leaf is not None:
            return leaf(value)
        if self._containers:
            self._instances, self._containers = {}, 0
        return self._value(value)

    def _value(self, value: Any) -> bytes:
        # This runs for every leaf of every step, between calls that have emptied the CPU's caches: it is kept flat.
        kind = type(value)
        leaf = _LEAVES.get(kind)
        if leaf is not None:
            return leaf(value)
        if kind is dict:
            if not value:
                return _EMPTY_DICT
        elif kind is np.ndarray or isinstance(value, np.generic):
            layout = _array_layout(tags.ARRAY if kind is np.ndarray else tags.SCALAR, value.dtype, value.shape)
            if layout is not None:
                return self._array(value, layout)
        ancestors, address = self._ancestors, id(value)
        if address in ancestors:
            return pack(tags.BACK, _int(ancestors[address] - len(ancestors)))
        self._containers += 1
        if len(ancestors) >= MAX_DEPTH:
            return self._opaque(f"values nested more than {MAX_DEPTH} deep")
        if self._containers > MAX_CONTAINERS:
            return self._opaque(f"values past the first {MAX_CONTAINERS:,} containers of a field")
        ancestors[address] = len(ancestors)
        try:
            return self._dict(value) if kind is dict else self._container(value)
        finally:
            del ancestors[address]

    def _array(self, value: Any, layout: _ArrayLayout) -> bytes:
        header, prefix, size_bytes, may_need_work, top_bytes = layout
        if self._sums_floats and size_bytes > self.inline_array_bytes and value.dtype.kind == "f" and value.size > SUMS:
            array = _canonical(value)
            return pack(tags.SUMMED_ARRAY, header + hashlib.sha256(array.data).digest() + sums_of(array).tobytes())
        if size_bytes > self.inline_array_bytes and (size_bytes > self.inline_float_bytes or value.dtype.kind != "f"):
            self.has_digests = True
            array = _canonical(value) if may_need_work else np.ascontiguousarray(value)
            return pack(tags.LARGE_ARRAY, header + hashlib.sha256(array.reshape(-1).view(np.uint8).data).digest())
        data: bytes = value.tobytes()[:size_bytes]  # an empty numpy string gives the bytes of one character
        if may_need_work and (top_bytes is None or 0x7F in data[top_bytes] or 0xFF in data[top_bytes]):
            data = _canonical(value).tobytes()
        return prefix + data

    def _dict(self, value: Mapping[Any, Any]) -> bytes:
        keys = tuple(value)
        if len(keys) <= 256 and set(map(type, keys)) == {str}:
            parts = []
            for encoded, key in _dict_layout(keys, self.keep_order):
                item = value[key]
                parts.append(encoded + _LEAVES.get(type(item), self._value)(item))
        else:
            pairs = [(self._apart(key), item) for key, item in list(value.items())]
            if self.keep_order:
                parts = [key + self._value(item) for key, item in pairs]
            elif len(dict(pairs)) < len(pairs):  # keys that differ only by identity are ordered by their values
                parts = sorted(key + self._apart(item) for key, item in pairs)
            else:
                parts = [key + self._value(item) for key, item in sorted(pairs)]
        return pack(tags.DICT, b"".join(parts))

    def _apart(self, value: Any) -> bytes:
        """Encodes a member of an unordered collection, leaving no trace that the next member could see."""
        if (leaf := _LEAVES.get(type(value))) is not None:
            return leaf(value)
        before = len(self._instances)
        encoded = self._value(value)
        while len(self._instances) > before:
            self._instances.popitem()
        return encoded

    def _items(self, tag: bytes, items: Iterable[Any]) -> bytes:
        return pack(tag, b"".join([_LEAVES.get(type(item), self._value)(item) for item in items]))

    def _container(self, value: Any) -> bytes:
        kind = type(value)
        if kind is list or kind is tuple:
            return self._items(tags.LIST if kind is list else tags.TUPLE, value)
        name = None if kind is set else objects.name_of(value)
        if name is not None:
            return pack(tags.NAME, name.encode())
        if isinstance(value, (np.ndarray, np.generic)):
            return self._unusual_array(value)
        if isinstance(value, Mapping):
            return self._dict(value)
        if isinstance(value, Set):
            return pack(tags.SET, b"".join(sorted(self._apart(item) for item in value)))
        return self._instance(value)

    def _unusual_array(self, value: Any) -> bytes:
        if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
            if hasattr(value, "mask") and hasattr(value, "filled"):
                return self._dict({"data": value.filled(), "mask": np.ma.getmaskarray(value)})
            return self._value(np.asarray(value))
        array = np.asarray(value)
        if array.dtype.names:
            return self._dict({name: array[name] for name in array.dtype.names})
        items = [str(item) for item in array.flat] if array.dtype.char in "gG" else array.reshape(-1).tolist()
        return self._items(tags.OBJECTS, [array.shape, *items])

    def _instance(self, value: Any) -> bytes:
        # Each object is walked once, or a densely linked graph would take a walk for each of its paths.
        if id(value) in self._instances:
            return pack(tags.BACK, _int(self._instances[id(value)][0]))
        self._instances[id(value)] = (len(self._instances), value)
        name = objects.type_name(type(value))
        numbers = objects.tensor_numbers(value)
        attributes = objects.attributes_of(value) if numbers is None else {objects.STATE: numbers}
        if attributes is None:
            return self._opaque(name.replace(":", "."))
        return pack(tags.INSTANCE, _text(name) + self._dict(attributes))

    def _opaque(self, what: str) -> bytes:
        self.unread.add(what)
        return pack(tags.OPAQUE, what.encode())


def action_encoder() -> Encoder:
    return Encoder(math.inf, keep_order=True)


def sums_of(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """A large array of floats as a weighted sum of each part, in its own type. These move by about as much as its
    elements do. Pins store what follows from them, so to change them takes a new form of pin."""
    terms = np.zeros(-(-array.size // SUMS) * SUMS)
    terms[: array.size] = np.arcsinh(array.reshape(-1))  # so that large values do not drown their neighbours
    if not np.isfinite(terms.sum()):
        terms = np.nan_to_num(terms, nan=3.1, posinf=5.3, neginf=-7.7)
    parts = terms.reshape(SUMS, -1)
    return np.asarray((parts * weights(0, parts.shape[1])).sum(axis=1) / np.sqrt(parts.shape[1]), array.dtype)


@lru_cache(maxsize=1024)
def weights(start: int, size: int) -> np.ndarray[Any, Any]:
    """From 0.5 to 1.5 in size, of both signs, and all different: neither a swap nor a shift of elements cancels."""
    shares = (np.arange(size) + start + 1) * _GOLDEN % 1
    return np.asarray(np.where(shares < 0.5, -1, 1) * (0.5 + shares))

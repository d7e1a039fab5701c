"""Turns records into JSON data and back, by the annotations of their fields.

A record is a dataclass or a named tuple. Keys that a record does not know are passed over, and a missing key takes
the field's default, so a file stays readable when a field is added. A value of the wrong type is a TypeError.

A record whose stored form is not just its fields defines `to_stored(self, fields)`, which returns what is stored, and
the static method `from_stored(stored)`, which returns the fields.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import sys
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import PurePath
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

T = TypeVar("T")
_Decoder = Callable[[Any], Any]
_ACCEPTED: dict[type, tuple[type, ...]] = {float: (int, float), **{kind: (kind,) for kind in (int, str, bool, bytes)}}
_PLAIN = {int, float, str, bool, type(None)}


def optional(default: T) -> T:
    """The default of a field that is stored only when it has another value."""
    return dataclasses.field(default=default, metadata={"is_optional": True})


def to_json(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Enum):
        return value.value
    if dataclasses.is_dataclass(value):
        fields = {}
        for field in dataclasses.fields(value):
            held = getattr(value, field.name)
            if not (field.metadata.get("is_optional") and held == field.default):
                fields[field.name] = to_json(held)
        return value.to_stored(fields) if hasattr(value, "to_stored") else fields
    if isinstance(value, Mapping):
        return {to_json(key): to_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [to_json(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted(to_json(item) for item in value)
    return str(value) if isinstance(value, PurePath) else value


def given_fields(record: Any) -> dict[str, Any]:
    """As JSON data, the fields of a dataclass that do not have their defaults."""
    defaults = vars(type(record)())
    return {name: to_json(value) for name, value in vars(record).items() if value != defaults[name]}


def from_json(kind: type[T], data: Any) -> T:
    """`kind` is a record, or a container of records such as `list[Row]`."""
    return cast(T, _decoder(cast(Any, kind))(data))


@functools.cache
def _decoder(kind: Any) -> _Decoder:
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if kind is Any or kind is object or origin is Literal or isinstance(kind, TypeVar):
        return lambda data: data
    if origin is Union or origin.__name__ == "UnionType":
        return _union_decoder(parts)
    if kind in _ACCEPTED:
        return lambda data: _checked(data, *_ACCEPTED[kind])
    if issubclass(origin, (Enum, PurePath)):
        return cast(_Decoder, origin)
    if dataclasses.is_dataclass(origin):
        return functools.partial(_record, origin)
    if issubclass(origin, Mapping):
        key, item = map(_decoder, parts)
        key = int if parts[0] is int else key  # JSON's keys are texts
        return lambda data: {key(name): item(value) for name, value in _checked(data, dict).items()}
    if hasattr(origin, "_fields"):
        return lambda data: origin(*_each_by_its_own(list(_field_decoders(origin).values()), data))
    if origin is tuple and parts[-1] is not Ellipsis:
        return lambda data: tuple(_each_by_its_own(list(map(_decoder, parts)), data))
    container = origin if origin in (list, set, frozenset) else tuple
    return lambda data: container(map(_decoder(parts[0]), _checked(data, list, tuple)))


def _checked(data: Any, *kinds: type) -> Any:
    if not isinstance(data, kinds):
        raise TypeError(f"found {type(data).__name__} in place of {kinds[-1].__name__}")
    return data


def _each_by_its_own(decoders: list[_Decoder], data: Any) -> list[Any]:
    if len(_checked(data, list, tuple)) != len(decoders):
        raise TypeError(f"found {len(data)} values in place of {len(decoders)}")
    return [decode(item) for decode, item in zip(decoders, data)]


def _union_decoder(parts: tuple[Any, ...]) -> _Decoder:
    """The first alternative that fits is taken."""
    *earlier, last = (_decoder(part) for part in parts if part is not type(None))

    def decode(data: Any) -> Any:
        if data is None and type(None) in parts:
            return None
        for alternative in earlier:
            try:
                return alternative(data)
            except (TypeError, ValueError):
                continue
        return last(data)

    return decode


def _record(kind: Any, data: Any) -> Any:
    stored = _checked(data, dict)
    if hasattr(kind, "from_stored"):
        stored = kind.from_stored(stored)
    fields = {}
    for name, decode in _field_decoders(kind).items():
        if name in stored:
            try:
                fields[name] = decode(stored[name])
            except TypeError as error:
                raise TypeError(f"{name}: {error}") from None
    return kind(**fields)


@functools.cache
def _field_decoders(kind: Any) -> dict[str, _Decoder]:
    names = getattr(kind, "_fields", None) or [field.name for field in dataclasses.fields(kind)]
    decoders = {}
    for owner in reversed(kind.__mro__):
        for name, annotation in getattr(owner, "__annotations__", {}).items():
            if name in names:
                decoders[name] = _decoder(_evaluated(annotation, owner.__module__))
    return decoders


def _evaluated(annotation: Any, module: str) -> Any:
    """As `typing.get_type_hints` would, which cannot read `int | None` on a stack's Python 3.9."""
    text = getattr(annotation, "__forward_arg__", annotation)
    if not isinstance(text, str):
        return annotation

    def evaluate(node: ast.expr) -> Any:
        if isinstance(node, ast.BinOp):
            return Union[evaluate(node.left), evaluate(node.right)]
        if isinstance(node, ast.Subscript):
            return evaluate(node.value)[evaluate(node.slice)]
        if isinstance(node, ast.Tuple):
            return tuple(map(evaluate, node.elts))
        return eval(ast.unparse(node), vars(sys.modules[module]))

    return evaluate(ast.parse(text, mode="eval").body)

"""The value of an arbitrary object, without its address."""

from __future__ import annotations

import copyreg
import importlib
import os
import types
from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np

# Handles on the process, not data: their attributes hold thread ids, descriptors and pointers.
_HANDLE_MODULES = frozenset(
    {"_io", "_thread", "asyncio", "concurrent", "io", "logging", "multiprocessing", "selectors", "socket"}
    | {"subprocess", "tempfile", "threading", "weakref", "_weakrefset"}
)
_NAMED = (type, types.FunctionType, types.BuiltinFunctionType, types.MethodType)
ARGUMENTS, ITEMS, STATE = "<arguments>", "<items>", "<state>"


def type_name(kind: Any) -> str:
    return f"{getattr(kind, '__module__', '')}:{getattr(kind, '__qualname__', '')}"


def name_of(value: Any) -> str | None:
    """The name of something that is known by its name."""
    if isinstance(value, Enum):
        return f"{type_name(type(value))}.{value.name or value.value}"
    if isinstance(value, types.ModuleType):
        return f"{value.__name__}:"
    return type_name(value) if isinstance(value, _NAMED) else None


def tensor_numbers(value: Any) -> np.ndarray[Any, Any] | None:
    """The numbers of another library's tensor, whose pickled form holds addresses. None for any other value."""
    if isinstance(value, (np.ndarray, np.generic)) or not hasattr(type(value), "__array__"):
        return None
    try:
        return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except Exception:
        return None


def tensor_maker(module: str) -> Callable[[Any], Any] | None:
    """What makes a tensor from numpy's array, in the library that this module is part of."""
    return getattr(importlib.import_module(module.partition(".")[0]), "asarray", None)


def attributes_of(value: Any) -> dict[Any, Any] | None:
    """What makes up the object, or None if that cannot be read.

    The pickle protocol is asked first: it is the class's own statement of its value, reaches native types, and
    leaves out caches such as a stored hash.
    """
    if any(type_name(base).partition(":")[0].partition(".")[0] in _HANDLE_MODULES for base in type(value).__mro__):
        return None
    if isinstance(value, os.PathLike):
        return {STATE: os.fspath(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value))
    try:
        return _reduced(value)
    except Exception:
        return dict(getattr(value, "__dict__", {})) or None


def _reduced(value: Any) -> dict[Any, Any]:
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return {STATE: reduced}
    parts: list[Any] = [*reduced, None, None, None]
    maker, arguments, state, items, pairs = parts[:5]
    if maker is getattr(copyreg, "__newobj__"):  # noqa: B009 (absent from the type stubs)
        arguments = arguments[1:]
    if type(state) is tuple and len(state) == 2 and all(part is None or type(part) is dict for part in state):
        state = {**(state[0] or {}), **(state[1] or {})}  # __dict__ and __slots__
    attributes = {}
    if isinstance(state, dict):
        attributes.update(state)
    elif state is not None:
        attributes[STATE] = state
    if arguments:
        attributes[ARGUMENTS] = arguments
    if items is not None or pairs is not None:
        attributes[ITEMS] = dict(pairs) if items is None else list(items)
    return attributes

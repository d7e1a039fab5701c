"""Reads the pickles of packed columns as data. No name in one is ever imported, and nothing in one is called."""

from __future__ import annotations

import math
import pickletools
import re
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from envaudit.core.errors import DataError
from envaudit.core.text import one_line
from envaudit.offline.batches.batch import objects

MAX_DEPTH = 64
_EXPANSION = 64
"""A pickle can name one value many times. It may stand for so many times its own size, and a megabyte."""
_PLAIN_DTYPE = re.compile(r"b1|[iu][1248]|f[248]|c8|c16|O[48]|[SU][1-9]\d{0,5}")
_CORES = ("numpy.core", "numpy._core")
_KNOWN = {
    "numpy dtype": "dtype",
    "numpy ndarray": "ndarray",
    "collections OrderedDict": "dict",
    "_codecs encode": "encode",
    "ray.cloudpickle.cloudpickle_fast _numpy_frombuffer": "frombuffer",
    **{f"{core}.numeric _frombuffer": "frombuffer" for core in _CORES},
    **{f"{core}.multiarray _reconstruct": "reconstruct" for core in _CORES},
    **{f"{core}.multiarray scalar": "scalar" for core in _CORES},
}
_VALUES = {
    *("NONE", "BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BYTEARRAY8"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8"),
}
_BYTES = {"SHORT_BINBYTES": 2, "BINBYTES": 5, "BINBYTES8": 9, "BYTEARRAY8": 9}
"""How far the bytes lie behind their opcode."""
_EMPTY: dict[str, Any] = {"EMPTY_TUPLE": tuple, "EMPTY_LIST": list, "EMPTY_DICT": dict}


@dataclass
class _Call:
    """What the pickle would have called, with what."""

    kind: str
    arguments: Any = None
    state: Any = None


_Form = tuple[bytes, bytes, Any, tuple[int, ...]]
"""Of a pickle that is one array: what stands before its bytes and after them, its dtype and its shape."""
_FORMS: dict[int, _Form] = {}
"""By the pickle's length. A data set's columns mostly differ in those bytes alone, and need not be interpreted anew."""
_MOST_FORMS, _MOST_FORM_BYTES = 4096, 1024


def load(data: bytes) -> Any:
    if (form := _FORMS.get(len(data))) and data.startswith(form[0]) and data.endswith(form[1]):
        return np.frombuffer(data, form[2], math.prod(form[3]), len(form[0])).reshape(form[3]).copy()
    spans: list[tuple[int, int]] = []
    value = _interpreted(data, spans)
    if type(value) is np.ndarray and value.flags.c_contiguous and value.size and value.dtype.kind in "biufc":
        fitting = [(start, end) for start, end in spans if end - start == value.nbytes]
        if len(fitting) == 1 and len(data) - value.nbytes <= _MOST_FORM_BYTES and len(_FORMS) < _MOST_FORMS:
            ((start, end),) = fitting
            if data[start:end] == value.tobytes():
                _FORMS[len(data)] = (data[:start], data[end:], value.dtype, value.shape)
    return value


def _interpreted(data: bytes, spans: list[tuple[int, int]]) -> Any:
    """`spans` gets the place of each run of bytes."""
    try:
        return _Builder(len(data) * _EXPANSION + (1 << 20)).build(_run(data, spans))
    except DataError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, Warning) as error:
        raise DataError(f"its pickle is damaged ({one_line(error, 100)})") from error


def _run(data: bytes, spans: list[tuple[int, int]]) -> Any:
    stack: list[Any] = []
    below: list[list[Any]] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, place in pickletools.genops(data):
        name = opcode.name
        if name in _VALUES:
            stack.append(argument)
            if name in _BYTES and isinstance(argument, (bytes, bytearray)):
                spans.append((start := (place or 0) + _BYTES[name], start + len(argument)))
        elif name in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif name in ("NEWTRUE", "NEWFALSE"):
            stack.append(name == "NEWTRUE")
        elif name in _EMPTY:
            stack.append(_EMPTY[name]())
        elif name == "MARK":
            below.append(stack)
            stack = []
        elif name in ("TUPLE", "APPENDS", "SETITEMS"):
            items, stack = stack, below.pop()
            _gather(stack, name, items)
        elif count := {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}.get(name):
            _gather(stack, name, [stack.pop() for _ in range(count)][::-1])
        elif name in ("GLOBAL", "STACK_GLOBAL"):
            stack.append(_named(argument or " ".join([stack.pop(), stack.pop()][::-1])))
        elif name == "REDUCE":
            arguments, kind = stack.pop(), stack.pop().kind
            stack.append({} if kind == "dict" and arguments == () else _Call(kind, arguments))
        elif name == "BUILD":
            state = stack.pop()
            stack[-1].state = state
        elif name not in ("PROTO", "FRAME", "STOP", "READONLY_BUFFER"):
            raise DataError(f"its pickle uses {name}, which plain data does not need")
    return stack.pop()


def _named(name: str) -> _Call:
    if name not in _KNOWN:
        raise DataError(f"its pickle names {one_line(name.replace(' ', '.'), 80)}, which is not plain data")
    return _Call(_KNOWN[name])


def _gather(stack: list[Any], name: str, items: list[Any]) -> None:
    if name.startswith("TUPLE"):
        stack.append(tuple(items))
    elif name.startswith("APPEND"):
        list.extend(stack[-1], items)
    else:
        for key in items[::2]:  # hashing a deeply nested key would overflow the interpreter's own stack
            parts = key if type(key) is tuple else [key]
            if not all(part is None or isinstance(part, (str, int, float, bytes)) for part in parts):
                raise DataError("its pickle has a key that is neither a name nor a number")
        dict.update(stack[-1], zip(items[::2], items[1::2]))


class _Builder:
    def __init__(self, budget_bytes: int) -> None:
        self._left = budget_bytes

    def build(self, value: Any, depth: int = 0) -> Any:
        self._left -= len(value) + 8 if isinstance(value, (str, bytes, bytearray)) else 8
        if self._left < 0 or depth > MAX_DEPTH:
            raise DataError(f"its pickle is nested more than {MAX_DEPTH} deep, or repeats itself without end")
        if isinstance(value, (list, tuple)):
            return type(value)([self.build(item, depth + 1) for item in value])
        if isinstance(value, dict):
            return {key: self.build(item, depth + 1) for key, item in value.items()}
        if not isinstance(value, _Call):
            return value
        arguments = () if value.kind == "reconstruct" else self.build(value.arguments, depth + 1)
        return _called(value.kind, arguments, self.build(value.state, depth + 1))


def _called(kind: str, arguments: Any, state: Any) -> Any:
    if kind == "dtype":
        code, order = arguments[0], state[1]
        if not (_PLAIN_DTYPE.fullmatch(code) and order in ("<", ">", "|", "=") and state[2:5] == (None,) * 3):
            raise DataError("its pickle has a dtype that is not plain")
        return np.dtype(object if code[0] == "O" else order + code)
    if kind == "encode":
        return str.encode(arguments[0], "latin-1")
    if kind == "scalar":
        return _array(arguments[1], arguments[0], (), "C")[()]
    if kind == "frombuffer":
        data, dtype, shape, order, *axes = arguments
        return _array(data, dtype, shape, "C").transpose(axes[0]) if order == "K" else _array(data, dtype, shape, order)
    if kind != "reconstruct":
        raise DataError(f"its pickle calls {kind} in a way that numpy does not")
    _, shape, dtype, is_fortran, data = state
    if isinstance(dtype, np.dtype) and dtype.hasobject and isinstance(data, list):
        return objects(data).reshape(shape)
    return _array(data, dtype, shape, "F" if is_fortran else "C")


def _array(data: Any, dtype: Any, shape: Any, order: Any) -> Any:
    if not (isinstance(dtype, np.dtype) and isinstance(data, (bytes, bytearray))) or dtype.hasobject:
        raise DataError("its pickle has an array that is not of plain bytes")
    if not (isinstance(shape, tuple) and len(shape) <= 32 and all(type(size) is int and size >= 0 for size in shape)):
        raise DataError("its pickle has an array without a shape")
    # An empty array can claim any number of rows, which a reader would then walk through.
    if math.prod(shape) * dtype.itemsize != len(data) or max(shape, default=0) > max(len(data), 1 << 20):
        raise DataError("its pickle has an array whose shape does not fit its bytes")
    if dtype.kind == "U" and np.frombuffer(data, f"{dtype.str[0]}u4").max(initial=0) > sys.maxunicode:
        raise DataError("its pickle has text that is not Unicode")
    return np.frombuffer(bytearray(data) if isinstance(data, bytes) else data, dtype).reshape(shape, order=order)

"""The source of a function of ours, for a reproducer. So a test is written once, for the audit and for its reader."""

import inspect
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any


def source_of_code(function: Callable[..., Any]) -> str:
    """With the functions, classes and constants that it names. The script imports the modules that it uses."""
    heads: dict[str, str] = {}
    functions = {function.__name__: function}
    waiting = [function]
    for current in waiting:
        namespace = vars(sys.modules[current.__module__])
        for name in _names_in(current.__code__):
            value = namespace.get(name)
            if value is None or isinstance(value, ModuleType) or name in functions or name.startswith("__"):
                continue
            if isinstance(value, FunctionType):
                functions[name] = value
                waiting.append(value)
            elif isinstance(value, type):
                heads[name] = f"from {value.__module__} import {name}\n"
            else:
                heads[name] = f"{name} = {value!r}\n"
    head = "".join(sorted(heads.values(), key=lambda line: not line.startswith("from ")))
    return "\n\n".join(filter(None, [head, *map(inspect.getsource, reversed(functions.values()))])) + "\n"


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)

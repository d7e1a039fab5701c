"""The source of a function or a class, for a reproducer. So it is written once, for the audit and for its reader."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

STANDARD_MODULES = (
    *("builtins", "contextlib", "copy", "faulthandler", "functools", "glob", "hashlib", "importlib", "io", "itertools"),
    *("json", "os", "pathlib", "pickle", "random", "resource", "shutil", "subprocess", "sys", "tempfile", "threading"),
    "time",
)
"""A reproducer imports those that it uses, and numpy as `np`."""


def source_of_code(root: Callable[..., Any]) -> str:
    """With all that it names. What is defined in its own module or in envaudit is copied, and the rest imported."""
    heads: dict[str, str] = {}
    sources: dict[Any, str] = {}

    def is_copied(value: Any) -> bool:
        home = value.__module__ if isinstance(value, (type, FunctionType)) else ""
        return home == root.__module__ or home.startswith("envaudit.")

    def take(code: Any) -> None:
        if code in sources:
            return
        sources[code] = ""
        for base in filter(is_copied, getattr(code, "__bases__", ())):
            take(base)
        namespace = vars(sys.modules[code.__module__])
        for name in _names_used_by(code):
            value = namespace.get(name)
            if value is None or name.startswith("__") or name in (*STANDARD_MODULES, "np"):
                continue
            if is_copied(value):
                take(value)
            elif isinstance(value, ModuleType):
                heads[name] = f"import {value.__name__} as {name}\n".replace(f" {name} as ", " ")
            elif callable(value) and hasattr(value, "__name__"):
                heads[name] = f"from {value.__module__} import {value.__name__} as {name}\n".replace(
                    f" {name} as ", " "
                )
            else:
                heads[name] = f"{name} = {value!r}\n"
        del sources[code]  # it comes after what it needs
        sources[code] = inspect.getsource(code)

    take(root)
    head = "".join(sorted(heads.values(), key=lambda line: not line.startswith(("from ", "import "))))
    return "\n\n".join(filter(None, [head, *sources.values()])) + "\n"


def _names_used_by(code: Any) -> Iterator[str]:
    if isinstance(code, type):
        yield from (base.__name__ for base in code.__bases__)
    for member in vars(code).values() if isinstance(code, type) else [code]:
        function = getattr(member, "__func__", None) or getattr(member, "fget", member)
        if isinstance(function, FunctionType):
            yield from _names_in(function.__code__)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)

"""Follows which lines and branches of an environment's own code run, and reads those that did not."""

from __future__ import annotations

import dis
import inspect
import os
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from envaudit.core.text import clean
from envaudit.worker.apis import APIS
from envaudit.worker.process.watching import INSTALLED

Branch = tuple[int, int, int]
"""A function, and a line of it with the line that ran next. 0 stands for the call and for the return."""

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_NEVER_OWN = ("envaudit.", "numpy.", *(f"{name}." for api in APIS for name in api.framework_modules))
_HOT_LINES, _HOT_LINES_A_STEP = 20_000, 60
"""A function that has run so many lines with no new branch, at such a rate, is a loop over pixels or cells. Following
it would multiply the time of a step."""
_CLOCKS = ("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "process_time")


@dataclass
class _Function:
    code: CodeType
    namespace: dict[str, Any]
    is_own: bool
    is_hot: bool = False
    dull_lines: int = 0
    """That have run since its last new branch."""
    dull_since: int = 0


@dataclass(frozen=True)
class LineCoverage:
    lines: int = 0
    """Of the environment's methods, and of all its other functions that ran or that those name."""
    lines_run: int = 0
    unrun_chance: tuple[str, ...] = ()
    """The lines that did not run, and that use a global generator or the clock."""


@dataclass
class Tracer:
    packages: set[str]
    """Their code is the environment's, and so is any that is not installed."""
    branches: set[Branch] = field(default_factory=set)
    events: int = 0
    """The calls and lines that it has heard of. Each slows the environment a little."""
    steps: int = 0
    _functions: dict[int, _Function] = field(default_factory=dict)
    _fresh: list[Branch] = field(default_factory=list)

    def follow(self, call: Callable[..., Any], *arguments: Any) -> tuple[Any, list[Branch]]:
        """What the call returns, and the branches that it was the first to take."""
        self._fresh, self.steps = [], self.steps + 1
        earlier = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            return call(*arguments), self._fresh
        finally:
            sys.settrace(earlier)

    def adopt(self, layers: Iterable[Any]) -> None:
        """Takes the packages of these objects' classes for the environment's."""
        modules = {kind.__module__ for layer in layers for kind in type(layer).__mro__[:-1]}
        self.packages.update(name.partition(".")[0] for name in modules if not f"{name}.".startswith(_NEVER_OWN))
        self._functions = {key: function for key, function in self._functions.items() if function.is_own}

    def is_own(self, module: str, file: str) -> bool:
        if f"{module}.".startswith(_NEVER_OWN) or file.startswith("<"):
            return False
        if INSTALLED.search(file):
            return module.partition(".")[0] in self.packages
        return not file.startswith(_STANDARD_LIBRARY)

    def is_own_class(self, kind: type) -> bool:
        return self.is_own(kind.__module__, getattr(sys.modules.get(kind.__module__), "__file__", None) or "<")

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        self.events += 1
        key = id(frame.f_code)  # a code object's own hash is worked out anew each time
        function = self._functions.get(key)
        if function is None:
            is_own = self.is_own(str(frame.f_globals.get("__name__")), frame.f_code.co_filename)
            is_function = bool(frame.f_code.co_flags & inspect.CO_OPTIMIZED)
            function = self._functions[key] = _Function(frame.f_code, frame.f_globals, is_own and is_function)
        if function.is_hot or not function.is_own:
            return None
        if function.dull_lines > _HOT_LINES:
            function.is_hot = function.dull_lines > _HOT_LINES_A_STEP * (self.steps - function.dull_since)
            function.dull_lines, function.dull_since = 0, self.steps
        return self._line_follower(key, function)

    def _line_follower(self, key: int, function: _Function) -> Callable[..., Any]:
        last, branches = 0, self.branches

        def on_line(frame: FrameType, event: str, argument: object) -> None:
            nonlocal last
            line = (frame.f_lineno or 0) if event == "line" else 0
            branch, last = (key, last, line), line
            self.events += 1
            function.dull_lines += 1
            if branch not in branches:
                branches.add(branch)
                self._fresh.append(branch)
                function.dull_lines, function.dull_since = 0, self.steps

        return on_line

    def coverage(self, layers: Iterable[Any]) -> LineCoverage:
        ran = {(self._functions[key].code.co_filename, line) for key, _, line in self.branches}
        lines: set[tuple[str, int]] = set()
        chance: set[tuple[str, int]] = set()
        for code, namespace in self._counted(layers):
            file = code.co_filename
            lines.update((file, line) for _, line in dis.findlinestarts(code) if line and line != code.co_firstlineno)
            chance.update((file, line) for line, value in _globals_used(code, namespace) if _is_chance(value))
        unrun = tuple(f"{clean(file)}:{line}" for file, line in sorted(chance - ran))
        return LineCoverage(len(lines), len(lines & ran), unrun)

    def _counted(self, layers: Iterable[Any]) -> list[tuple[CodeType, dict[str, Any]]]:
        found = {key: (self._functions[key].code, self._functions[key].namespace) for key, _, _ in self.branches}

        def count(value: Any) -> None:
            if isinstance(value, FunctionType) and self.is_own(value.__module__, value.__code__.co_filename):
                found.setdefault(id(value.__code__), (value.__code__, value.__globals__))

        for layer in layers:
            for name in dir(type(layer)):
                if not name.startswith("__"):
                    count(inspect.getattr_static(type(layer), name, None))
        counted: list[tuple[CodeType, dict[str, Any]]] = []
        while len(counted) < len(found):
            for code, namespace in list(found.values())[len(counted) :]:
                counted.append((code, namespace))
                for _, value in _globals_used(code, namespace):
                    count(value)
                for inner in code.co_consts:
                    if isinstance(inner, CodeType):
                        found.setdefault(id(inner), (inner, namespace))
        return counted


def _globals_used(code: CodeType, namespace: dict[str, Any]) -> Iterator[tuple[int, Any]]:
    """The line and the value of each global name, and of each attribute of a module or class that it leads to."""
    starts = dict(dis.findlinestarts(code))
    line, value = code.co_firstlineno, None
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset) or line
        if instruction.opname == "LOAD_GLOBAL":
            value = namespace.get(instruction.argval)
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, (ModuleType, type)):
            value = vars(value).get(instruction.argval)
        else:
            value = None
        if value is not None:
            yield line, value


def _is_chance(value: Any) -> bool:
    torch, moment = sys.modules.get("torch"), getattr(sys.modules.get("datetime"), "datetime", object)
    known = [getattr(time, name) for name in _CLOCKS]
    known += [vars(moment).get(name) for name in ("now", "utcnow")]
    known += [getattr(torch, name, None) for name in ("rand", "randn", "randint", "randperm", "normal", "multinomial")]
    if any(value is function for function in known):
        return True
    owner = value.__self__ if inspect.isroutine(value) and hasattr(value, "__self__") else None
    generators = (getattr(draw, "__self__", draw) for draw in (random.random, np.random.rand))
    return any(owner is generator for generator in generators) and value.__name__ != "seed"

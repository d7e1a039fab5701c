"""Puts stand-ins in place of built-in functions, such as those of the wall clock."""

from __future__ import annotations

import contextlib
import datetime
import gc
import time
from collections.abc import Callable
from functools import partial
from typing import Any


class _StandIn:
    """Like a built-in function, and unlike a Python one, it does not turn into a method where a class keeps it."""

    def __init__(self, call: Callable[..., Any], name: str) -> None:
        self._call = call
        self.__name__ = self.__qualname__ = name

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._call(*arguments, **keywords)


def replace(owner: object, name: str, call: Callable[..., Any]) -> None:
    """Does nothing where this platform lacks the function."""
    if hasattr(owner, name):
        setattr(owner, name, _StandIn(call, name))


def set_wall_clock(read: Callable[[], float]) -> None:
    """The one that Python code sees, in `time` and in `datetime`."""

    def calendar(convert: Callable[[float], Any], seconds: float | None = None) -> Any:
        return convert(read() if seconds is None else seconds)

    def now(kind: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> datetime.datetime:
        return kind.fromtimestamp(read(), tz)

    def utcnow(kind: type[datetime.datetime]) -> datetime.datetime:
        return now(kind, datetime.timezone.utc).replace(tzinfo=None)

    real_format = time.strftime
    replace(time, "time", read)
    replace(time, "time_ns", lambda: int(read() * 1e9))
    for name in ("localtime", "gmtime", "ctime"):
        replace(time, name, partial(calendar, getattr(time, name)))
    replace(time, "strftime", lambda form, *moment: real_format(form, *(moment or [time.localtime()])))
    # The class itself is changed, behind its read-only view. A subclass in its place would give values of another
    # type, which is a difference, and would break native libraries that derive from it.
    with contextlib.suppress(ImportError, AttributeError):
        import ctypes

        tell_python = ctypes.pythonapi.PyType_Modified
        (methods,) = gc.get_referents(vars(datetime.datetime))
        _replaced.append(dict(methods))
        methods.update(now=classmethod(now), utcnow=classmethod(utcnow))
        tell_python(ctypes.py_object(datetime.datetime))


_replaced: list[dict[str, Any]] = []
"""Keeps the old methods alive for code that has cached them."""

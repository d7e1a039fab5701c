"""Replaces built-in functions."""

from __future__ import annotations

from collections.abc import Callable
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

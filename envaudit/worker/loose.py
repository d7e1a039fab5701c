"""Notices when an import reaches into the user's folders, whose code can be edited between two runs."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import PathFinder


class _Lookout:
    """A finder that finds nothing. It hears of an import before it runs, so it also knows of one that fails."""

    def __init__(self, folders: Sequence[str]) -> None:
        self.has_seen = False
        self._folders = set(folders)
        self._names: set[str] = set()
        for folder in folders:
            with suppress(OSError):
                self._names.update(name.partition(".")[0] for name in os.listdir(folder))

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._names and (spec := PathFinder.find_spec(name)) is not None:
            places = spec.submodule_search_locations or [spec.origin or ""]
            self.has_seen |= any(os.path.dirname(place) in self._folders for place in places)


def watch(folders: Sequence[str]) -> None:
    sys.meta_path.insert(0, _Lookout(folders))


def is_sealed() -> bool:
    """Whether this process, and those that it was forked from, are known to have run only the stack's own code."""
    return any(isinstance(finder, _Lookout) and not finder.has_seen for finder in sys.meta_path)

"""Names Python functions so that they can be found again in another version."""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from types import CodeType
from typing import TypeVar

T = TypeVar("T")


class Labels:
    """Names functions as `module:name`. A built-in one is given as text, and keeps that."""

    def __init__(self) -> None:
        files = ((name, getattr(module, "__dict__", {}).get("__file__")) for name, module in list(sys.modules.items()))
        # Of two names for one file, the shorter is the one that it was imported by.
        longest_first = sorted(files, key=lambda pair: -len(pair[0]))
        self._modules = {file: name for name, file in longest_first if isinstance(file, str)}

    def package(self, code: CodeType | str) -> str:
        return "" if isinstance(code, str) else self._modules.get(code.co_filename, "").partition(".")[0]

    def label(self, code: CodeType | str) -> str:
        if isinstance(code, str):
            return re.sub(r" at 0x[0-9a-f]+", "", code)
        module = self._modules.get(code.co_filename) or os.path.basename(code.co_filename)
        return f"{module}:{getattr(code, 'co_qualname', None) or f'{code.co_name}:{code.co_firstlineno}'}"


def with_moves(old: Mapping[str, T], new: Mapping[str, T]) -> Mapping[str, T]:
    """`old`, in which a function that only moved, within its module or its package, has its new label."""
    for key_of in (_in_module, _in_package):
        gone, come = (_grouped(side.keys() - other.keys(), key_of) for side, other in ((old, new), (new, old)))
        moves = {gone[key][0]: come[key][0] for key in gone if len(gone[key]) == len(come.get(key, ())) == 1}
        old = {moves.get(label, label): figures for label, figures in old.items()}
    return old


def _grouped(labels: set[str], key_of: Callable[[str, str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for label in labels:
        module, _, name = label.partition(":")
        if name and not name.startswith("<module>"):
            groups[key_of(module, name)].append(label)
    return groups


def _in_module(module: str, name: str) -> str:
    """Before Python 3.11 a label has a line number, and no class."""
    return f"{module}:{name.partition(':')[0].rpartition('.')[2]}"


def _in_package(module: str, name: str) -> str:
    return f"{module.partition('.')[0]}:{name.partition(':')[0]}"

"""Tells whether two copies of a module or package hold the same code."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

_NATIVE = re.compile(r"\.(so(\.\d+)*|dylib|pyd)$")


def is_native(name: str) -> bool:
    return _NATIVE.search(name) is not None


def file_digests(place: Path) -> dict[str, str]:
    """By the path below the module or package. Native files get an empty digest, as no two builds are alike."""
    digests = {}
    for file in place.rglob("*") if place.is_dir() else [place]:
        if file.is_file() and "__pycache__" not in file.parts:
            name = file.relative_to(place).as_posix() if place.is_dir() else file.name
            digests[name] = "" if is_native(name) else hashlib.sha256(file.read_bytes()).hexdigest()[:16]
    return digests


def hold_other_code(one: dict[str, str], other: dict[str, str]) -> bool:
    """A file that only one has does not count: a wheel leaves some out, and its build adds some."""
    shared = one.keys() & other.keys()
    return not shared or any(one[name] != other[name] for name in shared)

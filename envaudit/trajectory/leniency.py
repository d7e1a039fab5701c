"""What a comparison lets pass, for environments that are inexact by design."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from envaudit.core.errors import UsageError
from envaudit.core.text import suggestion
from envaudit.trajectory.record import FIELDS

_KEY = re.compile(r"""\.?([^\s.\[\]]+)|\[\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\]]*?))\s*\]""")


@dataclass(frozen=True)
class Leniency:
    ignored: tuple[str, ...] = ()
    """Fields, such as `info["episode"]` or `info.episode`, with all that is inside them. `*` is any key."""
    tolerance: float = 0.0
    """The largest absolute difference between two numbers that counts as none."""
    spans_versions: bool = False
    """The two sides have different code, in which a class may have moved to another module."""

    def ignores(self, field: str) -> bool:
        if not self.ignored:
            return False
        keys = keys_of(field)
        return any(
            len(pattern) <= len(keys) and all(wanted in ("*", key) for wanted, key in zip(pattern, keys))
            for pattern in map(keys_of, self.ignored)
        )

    @property
    def whole_fields(self) -> list[str]:
        """The fields that must be looked into, so that a digest cannot stand for them."""
        entered = {keys[0] for keys in map(keys_of, self.ignored) if len(keys) > 1}
        return [field for field in FIELDS if self.tolerance or field in entered]


EXACT = Leniency()


@functools.lru_cache(maxsize=4096)
def keys_of(field: str) -> tuple[str, ...]:
    return tuple("".join(groups) for groups in _KEY.findall(field))


def checked_field(text: str) -> str:
    """A field as a user typed it, with its first word in lower case."""
    first = re.split(r"[.\[]", text)[0]
    if first.lower() not in FIELDS:
        raise UsageError(f"the field {text} must start with one of {', '.join(FIELDS)}.{suggestion(first, FIELDS)}")
    if _KEY.sub("", text):
        raise UsageError(f'the field {text} cannot be read; write it as info["episode"]["t"] or info.episode.t')
    return first.lower() + text[len(first) :]

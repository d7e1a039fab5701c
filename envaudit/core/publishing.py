"""Makes whole records fit to publish, also those that were stored before their secrets were concealed."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

from envaudit.core.secrets import concealed, scrubbed, variable_of

_Record = TypeVar("_Record")
_SETTINGS = ("kwargs", "variables", "ppo")
"""Below these, the user names the values. Elsewhere `auth` or `token` may be a package, an arm or a part of a space."""
_ANY_HOME = re.compile(r"(?:(?<=file://)|(?<![\w.~/-]))/(?:home|Users)/[\w.-]+")


def publishable(record: _Record) -> _Record:
    """JSON data or dataclasses, without secrets and home folders at any depth. Paths to local files stay.

    All settings are concealed first, so that their secrets are then found in any text.
    """
    record = _rebuilt(record, "", lambda text: text)
    return _rebuilt(record, "", functools.cache(publishable_text))  # type: ignore[no-any-return]


def publishable_text(text: str) -> str:
    """The results may come from another machine, so anybody's home folder becomes `~`."""
    return _ANY_HOME.sub("~", scrubbed(text))


def _rebuilt(value: Any, name: str, change: Callable[[str], str]) -> Any:
    """`name` is that of the field or key that holds the value."""
    if isinstance(value, str):
        return value if isinstance(value, Enum) or variable_of(value) else change(value)
    if isinstance(value, dict):
        items = concealed(value) if name in _SETTINGS else value
        return {_key(key, change): _rebuilt(item, key, change) for key, item in items.items()}
    if type(value) in (list, tuple):
        return type(value)(item if type(item) is float else _rebuilt(item, name, change) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return dataclasses.replace(value, **{name: _rebuilt(getattr(value, name), name, change) for name in names})
    return value


def _key(key: Any, change: Callable[[str], str]) -> Any:
    """Only one that may be a path or a URL: code looks the others up, and a password may be spelled like one."""
    return change(key) if isinstance(key, str) and "/" in key else key

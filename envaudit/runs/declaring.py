"""An option is declared once, as a field of a dataclass. Its flag, config key and Python argument follow from that.

`--help` imports this module, so it imports nothing heavy.
"""

import dataclasses
import functools
import json
import numbers
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from envaudit.core.errors import UsageError
from envaudit.core.secrets import concealed
from envaudit.core.text import one_line

MAX_DEPTH = 32
_Value = TypeVar("_Value")
_TYPES: dict[type, tuple[type, str]] = {
    str: (str, "a string"),
    int: (numbers.Integral, "a number without a fraction"),
    float: (numbers.Real, "a number"),
    bool: (bool, "true or false"),
}


@dataclass(frozen=True)
class Option:
    metavar: str = ""
    help: str = ""
    flags: tuple[str, ...] = ()
    read: Callable[[Any], Any] | None = None
    """Takes one value, or one item of a list, and returns what stands for it. Of an item it may make several."""
    name: str = ""
    type: Any = str
    """Of the value, or of each item of a list."""
    is_list: bool = False
    default: Any = None

    @property
    def keys(self) -> tuple[str, ...]:
        """In a config file it goes by its name, or by its flag's."""
        return tuple(dict.fromkeys([self.name, *(flag[2:].replace("-", "_") for flag in self.flags)]))

    def checked(self, value: Any) -> Any:
        """As JSON data, from a flag, a config file or a Python caller. One value may stand for a list of one."""
        if not self.is_list:
            return self._item(value)
        items = []
        for given in value if isinstance(value, list | tuple) else [value]:
            item = self._item(given)
            items += item if isinstance(item, list) else [item]
        return items

    def _item(self, value: Any) -> Any:
        if self.type is not dict:
            accepted, words = _TYPES[self.type]
            if not isinstance(value, accepted) or isinstance(value, bool) != (self.type is bool):
                plural = ", or a list of such" if self.is_list else ""
                raise UsageError(f"{self.name} must be {words}{plural}, not {one_line(repr(value), 60)}")
            if type(value) not in _TYPES:  # such as numpy's numbers
                value = self.type(value)
        if self.is_list and self.type is str:
            value = value.strip()
        return self.read(value) if self.read else value


def option(
    default: _Value,
    metavar: str,
    help: str,
    flags: tuple[str, ...] | None = None,
    read: Callable[[Any], Any] | None = None,
) -> _Value:
    """A field with its flag, which is its name unless `flags` says otherwise. The help is given the default."""
    metadata = {"option": Option(metavar, help, read=read), "flags": flags}
    if isinstance(default, dict):
        return typing.cast(_Value, dataclasses.field(default_factory=default.copy, metadata=metadata))
    return dataclasses.field(default=default, metadata=metadata)


@functools.cache
def options_of(declaring: type) -> dict[str, Option]:
    options, hints = {}, typing.get_type_hints(declaring)
    for field in dataclasses.fields(declaring):
        hint, flags = hints[field.name], field.metadata.get("flags")
        is_list = typing.get_origin(hint) is tuple
        if is_list:
            hint = typing.get_args(hint)[0]
        if isinstance(hint, types.UnionType):
            hint = typing.get_args(hint)[0]
        options[field.name] = dataclasses.replace(
            field.metadata.get("option", Option()),
            flags=(f"--{field.name.replace('_', '-')}",) if flags is None else flags,
            name=field.name,
            type=typing.get_origin(hint) or hint,
            is_list=is_list,
            default=None if field.default is dataclasses.MISSING else field.default,
        )
    return options


@dataclass(frozen=True)
class Declared:
    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Takes the keys that are its fields."""
        given = {field.name: data[field.name] for field in dataclasses.fields(cls) if field.name in data}
        return cls(**{name: tuple(value) if isinstance(value, list) else value for name, value in given.items()})


def lower_case(text: str) -> str:
    return text.strip().lower()


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def lower_case_words(text: str) -> list[str]:
    return words(text.lower())


def json_object(name: str, example: str) -> Callable[[Any], dict[str, Any]]:
    """Reads arguments, as JSON text or as a mapping. Their secrets are markers from here on."""

    def read(value: Any) -> dict[str, Any]:
        wanted = f"{name} must be a JSON object, such as '{example}'"
        try:
            value = json.loads(value) if isinstance(value, str) else value
            value = json.loads(json.dumps(dict(value) if isinstance(value, Mapping) else value, allow_nan=False))
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{wanted}: {error}") from error
        except TypeError as error:
            raise UsageError(f"{name} must be plain JSON values; for others, write a factory: {error}") from error
        if not isinstance(value, dict):
            raise UsageError(wanted)
        level: list[Any] = [value]
        for _ in range(MAX_DEPTH):
            nested = [item for item in level if isinstance(item, dict | list)]
            level = [inner for item in nested for inner in (item.values() if isinstance(item, dict) else item)]
        if level:
            raise UsageError(f"{name} are nested more than {MAX_DEPTH} deep")
        return concealed(value)

    return read

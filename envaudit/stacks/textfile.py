"""Reads a user's text or TOML file, and names what is wrong with it."""

import io
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envaudit.core.errors import UsageError
from envaudit.core.files import as_text
from envaudit.core.text import one_line, suggestion

MAX_BYTES = 4 << 20
_KINDS = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


def read_text(path: Path, most_bytes: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
        if len(data) > most_bytes:
            raise UsageError(f"{path} is larger than the limit of {most_bytes >> 20} MB")
        return as_text(io.BytesIO(data)).read()
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), str(path))


def parse_toml(text: str, name: str) -> dict[str, Any]:
    """An error quotes its line, with what cannot be seen spelled out, such as a no-break space."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        at = re.search(r"at line (\d+)", str(error))
        line = f": {text.split(chr(10))[int(at[1]) - 1][:80]!a}" if at else ""
        raise UsageError(f"{name} is not valid TOML: {error}{line}") from error


def known_keys(table: Any, known: Mapping[str, tuple[type, ...]], where: str) -> dict[str, Any]:
    """The table with its keys in lower case and `_` for `-`. Each must be known, and have one of its types."""
    if not isinstance(table, dict):
        raise UsageError(f"{where} must be a table")
    found = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name not in known:
            raise UsageError(f"{where} has the unknown key {one_line(key, 60)!r}.{suggestion(name, known)}")
        if name in found:
            raise UsageError(f"{where} sets {name} twice")
        if type(value) not in known[name]:
            kinds = dict.fromkeys(_KINDS[kind] for kind in known[name])
            raise UsageError(f"{where}: {name} must be {' or '.join(kinds)}")
        found[name] = value
    return found

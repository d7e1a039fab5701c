"""Text that is fit to store and share: one line, no terminal codes, no secrets, no local paths, no addresses."""

from __future__ import annotations

import difflib
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from envaudit.core.secrets import scrubbed, without_secrets

_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\s]+")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_PACKAGES = re.compile(r"(?<![\w.])/[^\s'\"]*/(?:site|dist)-packages/")
_FOLDERS = re.compile(r"(?:file://|(?<![\w.:/<)\]~-]))/(?:[^\s'\"/:,()]+/)+")


def one_line(text: object, limit: int = 400) -> str:
    line = _CONTROL.sub(" ", _TERMINAL_CODE.sub("", scrubbed(str(text)))).strip()
    line = line.encode("utf-8", "backslashreplace").decode()
    return line if len(line) <= limit else line[: limit - 3] + "..."


def without_paths(text: str) -> str:
    """Keeps the part of a path below an import root, and the last name of any other."""
    # Known folders go first, as they may hold spaces that no pattern could tell from the end of a path.
    roots = {root.rstrip("/") for root in (*sys.path, os.path.expanduser("~")) if root.startswith("/")}
    for root in sorted(filter(None, roots), key=len, reverse=True):
        kept = "" if root in sys.path else "/home/"
        text = re.sub(rf"(?<![\w.]){re.escape(root)}/", kept, text)
    return _FOLDERS.sub("", _PACKAGES.sub("", text))


def clean(text: object, limit: int = 400) -> str:
    return one_line(_ADDRESS.sub("", without_paths(without_secrets(str(text))[:20_000])), limit)


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:100] or "target"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def few(names: Sequence[str], most: int = 4) -> str:
    """The first of them, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def assignment(text: str) -> tuple[str, str]:
    """`NAME=VALUE` as its two parts; with no `=`, the name is empty."""
    name, equals, value = text.partition("=")
    return (name.strip(), value.strip()) if equals else ("", text.strip())


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the known words nearest to `word`; empty if none is near."""
    by_lower = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), by_lower, n=3, cutoff=0.65)
    near = near or [name for name in by_lower if word and word.lower() in name][:3]
    return f" Did you mean {' or '.join(by_lower[name] for name in near)}?" if near else ""


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def cell(value: object) -> object:
    """For a CSV file. A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def filled(word: str, values: Mapping[str, str]) -> str:
    """Each of `values` stands for its `{name}`. Other braces stay."""
    return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), word)


def texts_in(value: object) -> Iterator[str]:
    """The strings among the values of JSON data."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)

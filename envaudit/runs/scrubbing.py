"""Keeps secrets and the home path out of JSON, stored options, and a command's words and output."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from envaudit.core.files import reading, write_atomically
from envaudit.core.secrets import concealed, revealed, scrubbed, variable_of
from envaudit.core.text import texts_in

_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')


def scrubbed_json(text: str) -> str:
    """Only strings change, so it stays JSON."""

    def replacement(match: re.Match[str]) -> str:
        value = json.loads(match[0])
        return match[0] if scrubbed(value) == value else json.dumps(scrubbed(value))

    return text if scrubbed(text) == text and "\\u" not in text else _STRING.sub(replacement, text)


def storable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options with markers for their secrets and for the home folder. Waivers are compared as they are stored."""
    return {**concealed(options), **{name: value for name, value in options.items() if name == "waivers"}}


def restored(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The caller must have each secret. Those of `kwargs` stay markers, as rows are known by them."""
    real: dict[str, Any] = revealed(stored)
    if "kwargs" in stored:
        real["kwargs"] = list(map(concealed, stored["kwargs"]))  # an earlier release stored them as they are
    return real


def holds_only_secrets(kwargs: Mapping[str, Any]) -> bool:
    """Such arguments give back what was not stored, and choose nothing."""
    return bool(kwargs) and all(
        holds_only_secrets(value) if isinstance(value, Mapping) else any(map(variable_of, texts_in(value)))
        for value in kwargs.values()
    )


def storable_words(words: Sequence[str]) -> list[str]:
    """A command, without the secret of `--token X`, `--token=X`, `TOKEN=X` or a URL."""
    stored: list[str] = []
    for previous, word in zip(["", *words], words, strict=False):
        name, equals, value = word.partition("=")
        if previous.startswith("-") and "=" not in previous and not word.startswith("-"):
            word = _storable_word(previous, word)
        if equals and not variable_of(word) and "/" not in name:
            word = f"{name}={_storable_word(name, value)}"
        stored.append(word)
    return list(map(scrubbed, stored))


def _storable_word(name: str, word: str) -> str:
    """Fewer names make a number a secret."""
    stored = concealed({name: int(word) if word.isdecimal() and len(word) < 100 else word})[name]
    return stored if isinstance(stored, str) else word


def scrub_file(path: Path) -> None:
    with reading(path), path.open(encoding="utf-8", errors="surrogateescape", newline="") as lines:
        write_atomically(path, (scrubbed(line).encode(errors="surrogateescape") for line in lines))

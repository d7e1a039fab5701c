"""Finds the secrets among an arm's keys. They go to its command and environment, and into nothing stored."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from envaudit.core.secrets import concealed, revealed, scrubbed, variable_of
from envaudit.core.text import texts_in

HIDDEN = "****"
_MARKER = re.compile(r"\$\{ENVAUDIT_SECRET_\w+\}")
_VALUE = r"""(?:"(?P<double>[^"]+)"|'(?P<single>[^']+)'|(?P<bare>(?:(?:Bearer|Basic) )?[^\s"',;&}]+))"""
_WITHIN_A_WORD = re.compile(
    rf"""(?=(?:(?<![\w-])(?P<key>[\w-]+)["']?\s*[=:]\s*|(?<!\S)(?P<flag>--?[\w-]+)\s+){_VALUE})"""
)
"""A word may be a shell's whole command line, a header or JSON."""


def secrets_of(keys: Mapping[str, Any]) -> list[str]:
    """Those in the command, the variables and the arguments. From now on they are taken out of all text too."""
    words = [*keys["command"], *keys["variables"].values()]
    named = [*keys["variables"].items(), *_options(keys["command"]), *_within(words)]
    found = [value for name, value in named if _is_secret(name, value)]
    found += texts_in([revealed(text) for text in texts_in(concealed(keys["kwargs"])) if variable_of(text)])
    found += re.findall(r"://(?:[^\s/:@]*:)?([^\s/@]{4,})@", " ".join(words))
    lines = [line for secret in found for line in secret.splitlines()]
    return sorted({*found, *lines} - {"", HIDDEN}, key=len, reverse=True)


def without_values(keys: Mapping[str, Any]) -> dict[str, Any]:
    """An arm's keys as they are stored. A new value of a secret is no change, as tokens expire."""
    secrets = secrets_of(keys)

    def hidden(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: hidden(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(hidden, value))
        if not isinstance(value, str):
            return value
        for secret in secrets:
            value = re.sub(rf"(?<![\w.]){re.escape(secret)}(?!\w)", HIDDEN, value)
        return _MARKER.sub(HIDDEN, scrubbed(value))

    return dict(hidden({**keys, "kwargs": concealed(keys["kwargs"])}))


def _is_secret(name: str, value: str) -> bool:
    """Of a URL only the login is one, so that another address is still a change."""
    if value == HIDDEN or ("://" in value and not variable_of(concealed({name: "some value"})[name])):
        return False
    name = name.lstrip("-")
    return bool(variable_of(concealed({name: int(value) if value.isdecimal() else value})[name]))


def _options(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    for word, following in itertools.pairwise([*words, "--"]):
        if match := re.fullmatch(r"([\w.+-]+)=(.+)", word, re.DOTALL):
            yield match[1], match[2]
        elif re.fullmatch(r"--?[\w.-]+", word) and not following.startswith("--"):
            yield word, following


def _within(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    for match in itertools.chain.from_iterable(map(_WITHIN_A_WORD.finditer, words)):
        value = match["double"] or match["single"] or match["bare"]
        if not value.startswith("--"):
            yield match["key"] or match["flag"], value
            yield match["key"] or match["flag"], value.rpartition(" ")[2]

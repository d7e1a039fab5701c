"""Keeps passwords, tokens and the home path out of all that is stored or printed.

A secret is replaced where it comes in, by a marker such as `${ENVAUDIT_SECRET_API_KEY}`, and comes back only on its way
to the environment. A marker that is read from a stored file takes its value from the caller: from the same argument,
given again, or from the variable that it names. The home folder has a marker too, and is the reader's own.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
import os
import re
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, TypeVar

_MARKER = re.compile(r"\$\{(ENVAUDIT_SECRET_\w+)\}")
HOME = "${ENVAUDIT_HOME}"
_AS_JSON = "_JSON"
"""The ending of the variable of a value that is not a string."""

_PASSWORD = r"password|passwd|passphrase"
_SECRET_NAME = re.compile(
    rf"(.*_)?(\w*({_PASSWORD})|secrets?|credentials?|authorization|auth|bearer|cookie|(api|auth|access)?token"
    r"|(api|access|secret|private|auth|licen[cs]e|signing|encryption|account|app|client|subscription|ssh)_?key)"
    r"(_value|_id)?(_\d+)?"
)
_OF_A_TOKENIZER = re.compile(r"(.*_)?(pad|eos|bos|unk|sep|cls|mask|start|end|stop)_token(_id)?")
_SECRET_NUMBER = re.compile(rf"\w*({_PASSWORD})|secret|token|api_?key")
"""Under other names, such as `max_token`, a number is a setting."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")

_URL_LOGIN = re.compile(r"(?<=://)(?!git@|\*{4}@)(?:[^\s/?#'\"]+|[^\s/:@'\"]+:(?!\d+/)[^\s@'\"]*)(?=@)")
"""The second form is that of a password whose `/`, `?` or `#` was not escaped."""
_URL_PARAMETER = re.compile(
    r"(?i)([?&][\w.-]*(?:token|key|secret|pass|password|pwd|signature|sig|credential|auth|jwt|code|sas|session|ticket)=)"
    r"(?!\*{4})([^\s&#'\"]+)"
)
_HIDDEN = "****"
_LEAST_SOUGHT, _LEAST_INSIDE_WORDS = 4, 8
"""Text is searched for a secret of so many characters; for a short one, only as a word of its own."""

_values: dict[str, Any] = {}
"""By variable. Within a process a marker stands for one value."""
_sought: dict[str, str] = {}
"""What stands in text for each secret string."""
_Record = TypeVar("_Record")
_SETTINGS = ("kwargs", "variables", "ppo")
"""Below these, the user names the values. Elsewhere `auth` or `token` may be a package, an arm or a part of a space."""
_ANY_HOME = re.compile(r"(?:(?<=file://)|(?<![\w.~/-]))/(?:home|Users)/[\w.-]+")


class _Marker(str):
    """Pickled, it takes its value along to another node of a cluster."""

    def __reduce__(self) -> tuple[Any, ...]:
        variable = self[2:-1]
        return _remember, (variable, _values[variable])


class _BelowHome(str):
    """Pickled, it goes on meaning the sender's home folder."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _sent_with, (str(self), _home())


def _sent_with(text: str, home: str) -> str:
    if home != _home():
        _values[HOME] = home
    return _BelowHome(text)


def _home() -> str:
    return str(_values.get(HOME) or os.path.expanduser("~").rstrip("/"))


def is_secret_name(name: str) -> bool:
    words = "_".join(_WORD.findall(name)).lower()
    if _OF_A_TOKENIZER.fullmatch(words):
        return False
    is_key_variable = name.isupper() and words.endswith("_key") and not words.startswith(("has_", "use_"))
    return is_key_variable or bool(_SECRET_NAME.fullmatch(words))


def concealed(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """A copy that is safe to store: values named like secrets, and URLs with credentials, are markers, at any depth."""
    return {name: _concealed(str(name), value) for name, value in mapping.items()}


def _concealed(name: str, value: Any) -> Any:
    if value is None or isinstance(value, bool) or value == "" or variable_of(value):
        return value
    if isinstance(value, (int, float)):
        return _marker(name, value) if _SECRET_NUMBER.fullmatch(name.lower()) else value
    if is_secret_name(name) or (isinstance(value, str) and without_credentials(value) != value):
        return _marker(name, value)
    if isinstance(value, Mapping):
        return concealed(value)
    if isinstance(value, (list, tuple)):
        return [_concealed(name, item) for item in value]
    if isinstance(value, str) and (home := _home()) and (home in value or HOME in value):
        return _BelowHome(re.sub(rf"(?<![\w.~-]){re.escape(home)}(?=/|$)", HOME, value))
    return value


def _marker(name: str, value: Any) -> str:
    stem = "_".join(["ENVAUDIT", "SECRET", *(_WORD.findall(name) or ["VALUE"])]).upper()
    ending = "" if isinstance(value, str) else _AS_JSON
    variables = itertools.chain([stem + ending], (f"{stem}_{number}{ending}" for number in itertools.count(2)))
    return _remember(next(variable for variable in variables if _values.get(variable, value) == value), value)


def _remember(variable: str, value: Any) -> str:
    marker = _Marker(f"${{{variable}}}")
    _values[variable] = value
    _seek(value, str(marker))
    return marker


def _seek(value: Any, replacement: str) -> None:
    if isinstance(value, (Mapping, list, tuple)):
        for item in value.values() if isinstance(value, Mapping) else value:
            _seek(item, replacement)
    elif isinstance(value, str) and len(value) >= _LEAST_SOUGHT:
        _sought.update(dict.fromkeys((value, repr(value)[1:-1], json.dumps(value)[1:-1]), replacement))
        if value.lower().startswith(("bearer ", "basic ")):
            _seek(value.partition(" ")[2], replacement)
        if (login := _URL_LOGIN.search(value)) is not None:
            _seek(login[0].rpartition(":")[2], _HIDDEN)


def variable_of(value: object) -> str | None:
    """The variable that a marker names. None for any other value."""
    match = _MARKER.fullmatch(value) if isinstance(value, str) else None
    return match[1] if match else None


def is_json_variable(variable: str) -> bool:
    return variable.endswith(_AS_JSON)


def revealed(value: Any) -> Any:
    """A copy of JSON data, with the real value in place of each marker."""
    if isinstance(value, Mapping):
        return {name: revealed(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [revealed(item) for item in value]
    variable = variable_of(value)
    if variable is None:
        return value.replace(HOME, _home()) if isinstance(value, str) and HOME in value else value
    if variable not in _values:
        _remember(variable, _from_the_caller(variable))
    return _values[variable]


def _from_the_caller(variable: str) -> Any:
    from envaudit.core.errors import UsageError  # whose module words its messages with this one's help

    if variable not in os.environ:
        raise UsageError(f"secrets are not stored, and this needs one: give it again, or set the variable {variable}")
    try:
        return json.loads(os.environ[variable]) if is_json_variable(variable) else os.environ[variable]
    except ValueError as error:
        raise UsageError(f"the variable {variable} must hold JSON") from error


def variables_for(value: Any) -> dict[str, str]:
    """What a process must inherit to reveal the markers in some JSON data."""
    variables = {name: revealed(f"${{{name}}}") for name in _MARKER.findall(json.dumps(value))}
    return {name: json.dumps(secret) if is_json_variable(name) else secret for name, secret in variables.items()}


def without_credentials(text: str) -> str:
    """Hides the login and the secret parameters of each URL."""
    if "://" not in text:
        return text
    return _URL_PARAMETER.sub(rf"\1{_HIDDEN}", _URL_LOGIN.sub(_HIDDEN, text))


def without_secrets(text: str) -> str:
    """Hides credentials in URLs, the secrets that were concealed, and those among the environment variables."""
    _seek_inherited()
    text = without_credentials(text)
    for secret in sorted((secret for secret in list(_sought) if secret in text), key=len, reverse=True):
        if len(secret) >= _LEAST_INSIDE_WORDS:
            text = text.replace(secret, _sought[secret])
        else:
            text = re.sub(rf"(?<![\w.]){re.escape(secret)}(?!\w)", _sought[secret], text)
    return text


def scrubbed(text: str) -> str:
    """Without secrets, and with `~` for the home folder."""
    text = without_secrets(text)
    for home in _homes(os.environ.get("HOME")):
        if home in text:
            text = re.sub(rf"(?<![\w.~-]){re.escape(home)}(?![\w.-]*[\w-])", "~", text)
    return text


def from_home(path: str) -> str:
    """With `~` for the home folder, if it starts there."""
    home = os.path.expanduser("~/")
    return "~/" + path[len(home) :] if path.startswith(home) and home != "/" else path


def may_be_private(data: bytes) -> bool:
    """A quick test: if it fails, no text inside the data needs scrubbing."""
    _seek_inherited()
    signs = ("://", *_homes(os.environ.get("HOME")), *_sought)
    return any(sign.encode("utf-8", "surrogateescape") in data for sign in signs)


@functools.cache
def _homes(_variable: str | None) -> list[str]:
    home = os.path.expanduser("~")
    return sorted({home.rstrip("/"), os.path.realpath(home).rstrip("/")} - {""}, key=len, reverse=True)


@functools.cache
def _seek_inherited() -> None:
    for name, value in os.environ.items():
        if len(value) >= _LEAST_INSIDE_WORDS and is_secret_name(name) and not os.path.isabs(value):
            _seek(value, _HIDDEN)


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

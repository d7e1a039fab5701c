"""Reads the file that defines an experiment, and finds the secrets among an arm's keys.

Those go to its command and environment, and into nothing stored.
"""

import itertools
import json
import math
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envaudit.core.errors import UsageError, require_one_of
from envaudit.core.protocol import EPISODE_STEPS
from envaudit.core.secrets import concealed, revealed, scrubbed, variable_of
from envaudit.core.text import texts_in
from envaudit.stacks.textfile import known_keys, read_toml

MOST_SEEDS, MOST_ARMS = 100_000, 32
METRICS = ("return", "success")
_NUMBER = (int, float)
_OF_AN_ARM: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("stack", "repo", "rev", "patch", "target", "policy", "success_key"), (str,)),
    **dict.fromkeys(("command", "args", "import", "path"), (list, str)),
    **dict.fromkeys(("chunk_length", "episode_steps", "memory_mb"), (int,)),
    **dict.fromkeys(("timeout", "success_return"), _NUMBER),
    **dict.fromkeys(("kwargs", "variables"), (dict,)),
}
"""At the top of the file, these hold for every arm that does not set them."""
_OF_THE_WHOLE: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("name", "metric", "baseline", "phase"), (str,)),
    **dict.fromkeys(("margin", "success_margin"), _NUMBER),
    "seeds": (int, list),
    "arm": (list,),
}
HIDDEN = "****"
_MARKER = re.compile(r"\$\{ENVAUDIT_SECRET_\w+\}")
_VALUE = r"""(?:"(?P<double>[^"]+)"|'(?P<single>[^']+)'|(?P<bare>(?:(?:Bearer|Basic) )?[^\s"',;&}]+))"""
_WITHIN_A_WORD = re.compile(
    rf"""(?=(?:(?<![\w-])(?P<key>[\w-]+)["']?\s*[=:]\s*|(?<!\S)(?P<flag>--?[\w-]+)\s+){_VALUE})"""
)
"""A word may be a shell's whole command line, a header or JSON."""


@dataclass(frozen=True)
class Terms:
    """How evidence is judged. These can change without running anything again."""

    metric: str | None = None
    """The one whose verdict counts. By default the return, where there is one."""
    margin: float | None = None
    success_margin: float | None = None
    baseline: str | None = None
    phase: str | None = None

    def __post_init__(self) -> None:
        require_one_of("metric", self.metric or METRICS[0], METRICS)
        if not (0 <= (self.margin or 0) < math.inf and 0 <= (self.success_margin or 0) < 1):
            raise UsageError("the margin must be from 0 up, and the success margin a share below 1, such as 0.05")


@dataclass(frozen=True)
class Arm:
    name: str
    stack: str | None = None
    repo: str | None = None
    rev: str | None = None
    patch: str | None = None
    target: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    policy: str | None = None
    chunk_length: int | None = None
    episode_steps: int = EPISODE_STEPS
    success_key: str | None = None
    success_return: float | None = None
    command: tuple[str, ...] = ()
    """With the arm's `args` at its end."""
    variables: dict[str, str] = field(default_factory=dict)
    imports: tuple[str, ...] = ()
    path: tuple[str, ...] = ()
    timeout: float | None = None
    memory_mb: int | None = None

    @property
    def runs_each_seed(self) -> bool:
        return not self.command or any("{seed}" in word for word in self.command)


@dataclass(frozen=True)
class Spec:
    name: str
    file: Path
    """Its paths start beside this."""
    seeds: tuple[int, ...]
    arms: tuple[Arm, ...]
    terms: Terms


def load_spec(path: Path) -> Spec:
    top = known_keys(read_toml(path), {**_OF_THE_WHOLE, **_OF_AN_ARM}, str(path))
    try:
        if not 2 <= len(top.get("arm", ())) <= MOST_ARMS:
            raise UsageError(f"it needs from 2 to {MOST_ARMS} [[arm]] tables")
        shared = {key: value for key, value in top.items() if key in _OF_AN_ARM}
        arms = tuple(_arm(shared, table, number) for number, table in enumerate(top["arm"], 1))
        names = [arm.name for arm in arms]
        if len(set(names)) < len(names):
            raise UsageError(f"two arms are named {max(names, key=names.count)}")
        require_one_of("arm", top.setdefault("baseline", names[0]), names)
        if "metric" in top:
            top["metric"] = top["metric"].lower()
        terms = Terms(**{key: top[key] for key in vars(Terms()) if key in top})
        folder = path.absolute().parent
        name = top.get("name") or (folder.name if path.stem.lower() in ("experiment", "spec") else path.stem)
        return Spec(name, path.absolute(), _seeds(top.get("seeds")), arms, terms)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _seeds(given: Any) -> tuple[int, ...]:
    seeds = range(min(given, MOST_SEEDS + 1)) if isinstance(given, int) else given or ()
    if not (2 <= len(seeds) <= MOST_SEEDS and all(type(seed) is int and seed >= 0 for seed in seeds)):
        raise UsageError(f"seeds must be a number from 2 to {MOST_SEEDS}, or a list of so many from 0 up")
    if len(set(seeds)) < len(seeds):
        raise UsageError("a seed is listed twice")
    return tuple(seeds)


def _arm(shared: dict[str, Any], table: Any, number: int) -> Arm:
    own = known_keys(table, {"name": (str,), **_OF_AN_ARM}, f"arm {number}")
    given = {**shared, **own, **{key: {**shared.get(key, {}), **own.get(key, {})} for key in ("kwargs", "variables")}}
    name = given.get("name", "")
    if not name.strip() or any(unicodedata.category(letter) in ("Cc", "Zl", "Zp") for letter in name):
        raise UsageError(f"arm {number} needs a name, on one line")
    try:
        json.dumps(given, allow_nan=False)
        command, args = (_words(given.pop(key, []), shlex.split) for key in ("command", "args"))
        imports, path = (_words(given.pop(key, []), lambda text: [text]) for key in ("import", "path"))
        given["variables"] = {key: _word(value) for key, value in given["variables"].items()}
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"the arm {name} holds a value that cannot be passed on: {error}") from error
    arm = Arm(**given, command=(*command, *args), imports=imports, path=path)
    ours = [key for key in ("policy", "kwargs", "success_key", "success_return", "episode_steps") if given.get(key)]
    for holds, problem in (
        (command or arm.target, "needs a target to roll out, or a command"),
        (command or not (args or arm.variables), "has args or variables, but no command"),
        (not (arm.command and ours), f"has a command, which does not get {', '.join(ours)}"),
        (arm.command or arm.policy or arm.chunk_length is None, "has a chunk_length, but no policy"),
        (min(arm.episode_steps, given.get("chunk_length", 1)) >= 1, "needs a chunk_length and episode_steps from 1 up"),
        (arm.success_key is None or arm.success_return is None, "has both success_key and success_return"),
        (all(re.fullmatch(r"[^=\0]+", key) for key in arm.variables), "has a variable with an impossible name"),
    ):
        if not holds:
            raise UsageError(f"the arm {name} {problem}")
    return arm


def _words(value: str | list[Any], split: Callable[[str], list[str]]) -> tuple[str, ...]:
    return tuple(map(_word, split(value) if isinstance(value, str) else value))


def _word(value: Any) -> str:
    if isinstance(value, list | dict) or "\0" in str(value):
        raise ValueError("it must be text or a number")
    return str(value).lower() if isinstance(value, bool) else str(value)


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

"""The pin file: JSON with short lines and no date, so that a diff shows which field of which environment moved."""

import base64
import itertools
import json
import lzma
import math
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from envaudit.compare.pins.sketch import CALLS, EXACT, NOTHING, Columns, Sketch
from envaudit.compare.rounding.controls import Levels
from envaudit.compare.rounding.leaning import FIGURES, Profile
from envaudit.core.codec import from_json, optional, to_json
from envaudit.core.errors import UsageError
from envaudit.core.files import parse_json, reading, write_atomically
from envaudit.core.frames import pack, unpack
from envaudit.core.protocol import EPISODE_STEPS
from envaudit.core.seeding import checked_seeding
from envaudit.stacks.textfile import read_text
from envaudit.trajectory.numbers import Scale
from envaudit.trajectory.play import Play

SCHEMA = 1
FORM = 2
DEFAULT_FILE = "envaudit.pin.json"
MAX_FILE_BYTES = 64 << 20
MAX_STEPS = EPISODE_STEPS
PROFILED_FIELDS = ("observation", "reward", "terminated")
_MAX_ACTION_BYTES = 256 << 20
_WIDTH = 110


@dataclass(frozen=True)
class PinnedPlay:
    """A play, and the sketch of what it returned."""

    seed: int
    steps: int
    digest: str
    actions: tuple[bytes, ...]
    outcomes: Columns
    options: tuple[bytes, ...] = optional(())
    """Those of its reset, as one encoded value."""
    is_primed: bool = optional(False)

    @property
    def play(self) -> Play:
        return Play(self.seed, self.steps, self.actions, next(iter(self.options), None), self.is_primed)

    @property
    def sketch(self) -> Sketch:
        return Sketch(self.outcomes, self.digest)

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        outcomes = {name: packed_words(words) for name, words in self.outcomes.items()}
        options = {"options": packed_values(self.options)} if self.options else {}
        return {**fields, "actions": packed_values(self.actions), "outcomes": outcomes, **options}

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> dict[str, Any]:
        outcomes = {name: unpacked_words(lines) for name, lines in stored["outcomes"].items()}
        options = _unpacked_values(stored["options"], "options") if "options" in stored else ()
        actions = _unpacked_values(stored["actions"], "actions")
        return {**stored, "actions": actions, "outcomes": outcomes, "options": options}


@dataclass(frozen=True)
class Pin:
    id: str
    kwargs: dict[str, Any]
    family: str | None
    """The shipped family that it was made in."""
    imports: tuple[str, ...]
    policy: str | None
    ignored: tuple[str, ...]
    packages: dict[str, str]
    """The main ones that it was made with, for the reader."""
    declared: dict[str, str]
    scale: Scale
    plays: tuple[PinnedPlay, ...]
    steps: int
    """That were asked for. A play goes on beyond them until an episode has ended."""
    profiles: dict[int, dict[str, Any]] = field(default_factory=dict, compare=False)
    """Of many further plays of a chaotic environment, by seed. A later lean shows in them."""
    states: tuple[tuple[bytes, ...], ...] = ()
    """For each play of a chaotic environment whose state is small: its floats after each call."""
    levels: tuple[Levels, ...] = ()
    """For each play, those of its small elements."""
    form: int = FORM
    """How its outcomes were sketched. Form 1 has no sums of large arrays, and knows a class by its module too."""
    stack: str | None = optional(None)
    """The one that it was made in, unless `family` says as much, or that was envaudit's own interpreter."""
    reset_options: tuple[dict[str, Any] | str, ...] = optional(())
    """As they were given, for making the pin again."""
    seed_with: str | None = optional(None)
    actions: tuple[str, ...] = optional(())

    @property
    def key(self) -> tuple[str, str]:
        return self.id, json.dumps(self.kwargs, sort_keys=True)

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        profiles = {seed: _packed_profile(profile) for seed, profile in self.profiles.items()}
        return {**fields, "profiles": profiles, "states": list(map(packed_values, self.states))}

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> dict[str, Any]:
        """The earliest pins have neither a form nor steps."""
        profiles = {seed: _unpacked_profile(lines) for seed, lines in stored.get("profiles", {}).items()}
        states = [_unpacked_values(lines, "states") for lines in stored.get("states", ())]
        return {"form": 1, "steps": stored["plays"][0]["steps"], **stored, "profiles": profiles, "states": states}


def load_pins(path: Path) -> list[Pin]:
    data = parse_json(path, read_text(path, MAX_FILE_BYTES), SCHEMA)
    with reading(path):
        pins = from_json(list[Pin], data["environments"])
        for pin in pins:
            _require_sound(pin)
    return pins


def _require_sound(pin: Pin) -> None:
    if not {len(pin.states), len(pin.levels)} <= {0, len(pin.plays)}:
        raise ValueError(f"the states or levels of {pin.id} are not whole")
    if pin.seed_with is not None:
        checked_seeding(pin.seed_with)
    if pin.form not in (1, FORM) or not 0 < pin.steps <= MAX_STEPS:
        raise ValueError(f"the form or the steps of {pin.id} are out of range")
    if not (0 < pin.scale.precision < 0.01 and 0 < pin.scale.floor <= 1):
        raise ValueError(f"the scale of {pin.id} is out of range")
    for play in pin.plays:
        is_whole = 0 < len(play.actions) == play.steps == play.outcomes[CALLS].count("step")
        if not is_whole or len({len(words) for words in play.outcomes.values()}) > 1:
            raise ValueError(f"the play of seed {play.seed} is not whole")
        numbers = (words for name, words in play.outcomes.items() if name != CALLS and not name.endswith(EXACT))
        if not all(word == NOTHING or math.isfinite(float(word.lstrip("="))) for words in numbers for word in words):
            raise ValueError(f"the play of seed {play.seed} has a number that is not finite")


def save_pins(path: Path, pins: Iterable[Pin]) -> None:
    entries = to_json(sorted(pins, key=lambda pin: pin.key))
    text = json.dumps({"schema": SCHEMA, "environments": entries}, indent=1, ensure_ascii=False) + "\n"
    if len(text.encode(errors="replace")) > MAX_FILE_BYTES:
        raise UsageError(f"{path} would pass the limit of {MAX_FILE_BYTES >> 20} MB; pin fewer targets or --steps")
    write_atomically(path, text)


def _base64_lines(data: bytes) -> list[str]:
    text = base64.b64encode(data).decode()
    return [text[start : start + _WIDTH] for start in range(0, len(text), _WIDTH)]


def _packed_profile(profile: Profile) -> list[str]:
    return _base64_lines(np.array([profile[name] for name in PROFILED_FIELDS], "<f4").tobytes())


def _unpacked_profile(lines: list[str]) -> Profile:
    figures = np.frombuffer(base64.b64decode("".join(lines)), "<f4").reshape(len(PROFILED_FIELDS), FIGURES, 1)
    return dict(zip(PROFILED_FIELDS, figures.astype(float), strict=True))


def packed_values(encoded: Iterable[bytes]) -> list[str]:
    return _base64_lines(lzma.compress(b"".join(encoded), preset=6))


def _unpacked_values(lines: list[str], what: str) -> tuple[bytes, ...]:
    unpacker = lzma.LZMADecompressor(memlimit=_MAX_ACTION_BYTES)
    try:
        packed = unpacker.decompress(base64.b64decode("".join(lines)), _MAX_ACTION_BYTES)
    except lzma.LZMAError as error:
        raise ValueError(f"the {what} cannot be unpacked: {error}") from error
    if not unpacker.eof:
        raise ValueError(f"the {what} are not whole")
    return tuple(pack(*node) for node in itertools.islice(unpack(packed), 2 * MAX_STEPS + 2))


def packed_words(words: list[str]) -> list[str]:
    """A word that is repeated stands once, as `word*count`."""
    runs = ((word, len(list(group))) for word, group in itertools.groupby(words))
    text = " ".join(word if count == 1 else f"{word}*{count}" for word, count in runs)
    return textwrap.wrap(text, _WIDTH, break_on_hyphens=False, break_long_words=False)


def unpacked_words(lines: list[str]) -> list[str]:
    words: list[str] = []
    for word, _, count in (run.partition("*") for run in " ".join(lines).split()):
        if not word or not 0 < int(count or 1) <= 2 * MAX_STEPS + 1 - len(words):
            raise ValueError(f"{word}*{count} is no run of a play of up to {MAX_STEPS} steps")
        words += [word] * int(count or 1)
    return words

"""The pin file: JSON with short lines and no date, so that a diff shows which field of which environment moved."""

import base64
import itertools
import json
import lzma
import math
import textwrap
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from envaudit.compare.pins.profiles import Profiled
from envaudit.compare.pins.sketch import CALLS, EXACT, NOTHING, Sketch
from envaudit.compare.rounding.small import Levels
from envaudit.core.errors import UsageError
from envaudit.core.files import parse_json, reading, write_atomically
from envaudit.core.frames import pack, unpack
from envaudit.core.protocol import EPISODE_STEPS
from envaudit.stacks.textfile import read_text
from envaudit.trajectory.numbers import Scale
from envaudit.trajectory.play import Play

SCHEMA = 1
FORM = 2
DEFAULT_FILE = "envaudit.pin.json"
MAX_FILE_BYTES = 64 << 20
MAX_STEPS = EPISODE_STEPS
_MAX_ACTION_BYTES = 256 << 20
_WIDTH = 110


@dataclass(frozen=True)
class Pin:
    id: str
    kwargs: dict[str, Any]
    family: str | None
    """The shipped family that it was made in, which `verify` then takes unless it is given a stack."""
    imports: tuple[str, ...]
    policy: str | None
    ignored: tuple[str, ...]
    packages: dict[str, str]
    """The main ones that it was made with, for the reader."""
    declared: dict[str, str]
    scale: Scale
    plays: tuple[tuple[Play, Sketch], ...]
    steps: int
    """That were asked for. A play goes on beyond them until an episode has ended."""
    profiles: tuple[Profiled, ...] = field(default=(), compare=False)
    states: tuple[tuple[bytes, ...], ...] = ()
    """For each play of a chaotic environment whose state is small: its floats after each call."""
    levels: tuple[Levels, ...] = ()
    """For each play, those of its small elements."""
    form: int = FORM
    """How its outcomes were sketched. Form 1 has no sums of large arrays, and knows a class by its module too."""

    @property
    def key(self) -> tuple[str, str]:
        return self.id, json.dumps(self.kwargs, sort_keys=True)


def save_pins(path: Path, pins: Iterable[Pin]) -> None:
    entries = [_pin_to_json(pin) for pin in sorted(pins, key=lambda pin: pin.key)]
    text = json.dumps({"schema": SCHEMA, "environments": entries}, indent=1, ensure_ascii=False) + "\n"
    if len(text.encode(errors="replace")) > MAX_FILE_BYTES:
        raise UsageError(f"{path} would pass the limit of {MAX_FILE_BYTES >> 20} MB; pin fewer targets or --steps")
    write_atomically(path, text)


def _pin_to_json(pin: Pin) -> dict[str, Any]:
    plays = [_play_to_json(play, sketch) for play, sketch in pin.plays]
    profiles = {str(profiled.seed): textwrap.wrap(profiled.to_text(), _WIDTH) for profiled in pin.profiles}
    states = list(map(packed_values, pin.states))
    return {**vars(pin), "scale": asdict(pin.scale), "plays": plays, "profiles": profiles, "states": states}


def _play_to_json(play: Play, sketch: Sketch) -> dict[str, Any]:
    columns = {name: packed_words(words) for name, words in sketch.columns.items()}
    actions = packed_values(play.actions or ())
    return {"seed": play.seed, "steps": play.steps, "digest": sketch.digest, "actions": actions, "outcomes": columns}


def packed_values(encoded: Iterable[bytes]) -> list[str]:
    text = base64.b64encode(lzma.compress(b"".join(encoded), preset=6)).decode()
    return [text[start : start + _WIDTH] for start in range(0, len(text), _WIDTH)]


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


def load_pins(path: Path) -> list[Pin]:
    data = parse_json(path, read_text(path, MAX_FILE_BYTES), SCHEMA)
    with reading(path):
        return [_pin_from_json(entry) for entry in data["environments"]]


def _pin_from_json(entry: dict[str, Any]) -> Pin:
    pin = Pin(
        entry["id"],
        dict(entry["kwargs"]),
        entry["family"],
        tuple(entry["imports"]),
        entry["policy"],
        tuple(entry["ignored"]),
        dict(entry["packages"]),
        dict(entry["declared"]),
        Scale(**entry["scale"]),
        tuple(map(_play_from_json, entry["plays"])),
        int(entry.get("steps", entry["plays"][0]["steps"])),
        tuple(Profiled.from_text(int(seed), "".join(lines)) for seed, lines in entry.get("profiles", {}).items()),
        tuple(_unpacked_values(lines, "states") for lines in entry.get("states", ())),
        tuple({name: float(level) for name, level in levels.items()} for levels in entry.get("levels", ())),
        entry.get("form", 1),
    )
    texts = (
        pin.id,
        pin.family or "",
        pin.policy or "",
        *pin.imports,
        *pin.ignored,
        *pin.declared.values(),
        *pin.packages.values(),
    )
    if not (pin.plays and all(isinstance(text, str) for text in texts)):
        raise ValueError(f"the entry {pin.id} has no plays, or a name that is not text")
    if not {len(pin.states), len(pin.levels)} <= {0, len(pin.plays)}:
        raise ValueError(f"the states or levels of {pin.id} are not whole")
    if pin.form not in (1, FORM) or not 0 < pin.steps <= MAX_STEPS:
        raise ValueError(f"the form or the steps of {pin.id} are out of range")
    if not (0 < pin.scale.precision < 0.01 and 0 < pin.scale.floor <= 1):
        raise ValueError(f"the scale of {pin.id} is out of range")
    return pin


def _play_from_json(data: dict[str, Any]) -> tuple[Play, Sketch]:
    actions = _unpacked_values(data["actions"], "actions")
    columns = {name: unpacked_words(lines) for name, lines in data["outcomes"].items()}
    is_whole = 0 < len(actions) == data["steps"] == columns[CALLS].count("step")
    if not is_whole or len({len(words) for words in columns.values()}) > 1:
        raise ValueError(f"the play of seed {data['seed']} is not whole")
    numbers = (word for name, words in columns.items() if name != CALLS and not name.endswith(EXACT) for word in words)
    if not all(word == NOTHING or math.isfinite(float(word.lstrip("="))) for word in numbers):
        raise ValueError(f"the play of seed {data['seed']} has a number that is not finite")
    return Play(int(data["seed"]), len(actions), actions), Sketch(columns, str(data["digest"]))

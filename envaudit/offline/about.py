"""The note beside a data set's files that says how it was made. RLlib reads every `.json`, so it has another ending."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envaudit.batches.files import ABOUT
from envaudit.core.files import parse_json, read_json, reading

SCHEMA = 1
_MOST_BYTES = 64 << 20


def about_text(about: dict[str, Any]) -> str:
    """A space's bounds may be infinite, so those stand as JSON text."""
    return json.dumps({**about, "schema": SCHEMA, "spaces": json.dumps(about.get("spaces"))}, indent=1) + "\n"


def load_about(files: Sequence[Path]) -> dict[str, Any]:
    """Empty where the files have none, or were made in different ways."""
    found = list(map(_about_of, {file if file.suffix.lower() == ".zip" else file.parent for file in files}))
    if not found[0] or any(_making(each) != _making(found[0]) for each in found):
        return {}
    return {**found[0], "spaces": json.loads(found[0].get("spaces") or "null")}


def _about_of(place: Path) -> dict[str, Any]:
    if place.is_file() and zipfile.is_zipfile(place):
        with reading(place), zipfile.ZipFile(place) as archive:
            names = [name for name in archive.namelist() if name.rpartition("/")[2] == ABOUT]
            if len(names) == 1:
                with archive.open(names[0]) as member:
                    return parse_json(place / names[0], member.read(_MOST_BYTES), SCHEMA)
    file = (place.parent if place.is_file() else place) / ABOUT
    return read_json(file, SCHEMA) if file.is_file() else {}


def _making(about: dict[str, Any]) -> list[Any]:
    return [about.get(name) for name in ("target", "kwargs", "stack")]

"""The note beside a data set's files that says how it was made. RLlib reads every `.json`, so it has another ending."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envaudit.core.errors import UsageError
from envaudit.store.files import read_json, write_atomically

SCHEMA = 1
ABOUT = "dataset.envaudit"


def save_about(folder: Path, about: dict[str, Any]) -> None:
    """A space's bounds may be infinite, so those stand as JSON text."""
    data = {**about, "schema": SCHEMA, "spaces": json.dumps(about.get("spaces"))}
    write_atomically(folder / ABOUT, json.dumps(data, indent=1) + "\n")


def load_about(files: Sequence[Path]) -> dict[str, Any]:
    """Empty where the files have none, or were made in different ways."""
    found = [
        read_json(folder / ABOUT, SCHEMA) if (folder / ABOUT).is_file() else {} for folder in {f.parent for f in files}
    ]
    if not found[0] or any(_making(each) != _making(found[0]) for each in found):
        return {}
    return {**found[0], "spaces": json.loads(found[0].get("spaces") or "null")}


def _making(about: dict[str, Any]) -> list[Any]:
    return [about.get(name) for name in ("target", "kwargs", "stack")]


def require_no_data(folder: Path) -> None:
    """Two data sets in one folder would read as one."""
    if folder.is_file() or any(next(folder.glob(name), None) for name in (ABOUT, "*.json", "*.zip", "data")):
        raise UsageError(f"{folder} holds data already; give a different --out")

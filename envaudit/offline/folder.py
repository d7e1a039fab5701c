"""A data set's folder: the claim on a new one, and the note beside its files that says how it was made.

RLlib reads every `.json`, so the note has another ending.
"""

import contextlib
import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from envaudit.core.files import parse_json, read_json, reading
from envaudit.core.secrets import concealed, publishable, revealed
from envaudit.offline.batches.files import ABOUT, require_no_data
from envaudit.runs.claim import Claim, claim
from envaudit.runs.folder import Kind
from envaudit.runs.scrubbing import storable

SCHEMA = 1
_MOST_BYTES = 64 << 20
_MAKING = ("target", "kwargs", "imports")


def about_text(about: dict[str, Any]) -> str:
    """A space's bounds may be infinite, so those stand as JSON text."""
    data = {**fit_to_store(about), "schema": SCHEMA, "spaces": json.dumps(about.get("spaces"))}
    return json.dumps(data, indent=1) + "\n"


def fit_to_store(about: dict[str, Any]) -> dict[str, Any]:
    """Without secrets and the home path. What makes the environment again gets both back from whoever replays it."""
    making = {name: about[name] for name in _MAKING if name in about}
    described = {name: value for name, value in about.items() if name not in (*_MAKING, "spaces", "declared")}
    if "env_spec" in described:
        described["env_spec"] = _concealed_metadata({"env_spec": described["env_spec"]})["env_spec"]
    if "minari" in described:
        described["minari"] = _concealed_metadata(described["minari"])
    return {**about, **publishable(described), **storable(making)}


def _concealed_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """Minari keeps the environment's arguments within JSON text."""
    specs = {}
    for name in ("env_spec", "eval_env_spec"):
        with contextlib.suppress(KeyError, TypeError, ValueError):
            specs[name] = json.dumps(publishable(json.loads(metadata[name])))
    return concealed({**metadata, **specs})


def load_about(files: Sequence[Path]) -> dict[str, Any]:
    """Empty where the files have none, or were made in different ways."""
    found = list(map(_about_of, {file if file.suffix.lower() == ".zip" else file.parent for file in files}))
    makings = [[about.get(name) for name in ("target", "kwargs", "stack")] for about in found]
    if not found[0] or any(making != makings[0] for making in makings):
        return {}
    about = fit_to_store(found[0])  # an older note may hold secrets, which then serve in this process alone
    about.update(revealed({name: about[name] for name in ("target", "imports") if name in about}))
    return {**about, "spaces": json.loads(about.get("spaces") or "null")}


def _about_of(place: Path) -> dict[str, Any]:
    if place.is_file() and zipfile.is_zipfile(place):
        with reading(place), zipfile.ZipFile(place) as archive:
            names = [name for name in archive.namelist() if name.rpartition("/")[2] == ABOUT]
            if len(names) == 1:
                with archive.open(names[0]) as member:
                    return parse_json(place / names[0], member.read(_MOST_BYTES), SCHEMA)
    file = (place.parent if place.is_file() else place) / ABOUT
    return read_json(file, SCHEMA) if file.is_file() else {}


@contextlib.contextmanager
def claim_for_data(folder: Path, command: str) -> Iterator[Claim]:
    """Of a folder that holds no data yet. It is looked at again under the claim, as another writer may have ended."""
    require_no_data(folder)
    with claim(folder, Kind(command)) as held:
        require_no_data(folder)
        yield held

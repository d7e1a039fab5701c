"""Converts a data set to or from Minari. Minari imports Gymnasium, so it runs in a stack."""

import importlib.util
import json
import os
import re
import tempfile
from pathlib import Path

from envaudit.core.errors import DataError, UsageError
from envaudit.core.files import write_atomically, writing
from envaudit.core.text import slug
from envaudit.offline.batches.files import ABOUT, find_files, path_of
from envaudit.offline.folder import about_text, claim_for_data, fit_to_store, load_about
from envaudit.offline.in_stack.convert import ConvertJob
from envaudit.offline.results import Conversion
from envaudit.runs.session import Session
from envaudit.runs.settings import MAX_TIMEOUT_SECONDS, Settings
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import StackSpec, own_interpreter

MINARI = StackSpec("minari", requirements=("minari[hdf5,arrow]>=0.5.4,<0.6", "pillow", "lz4", "msgpack"))
_MODULES = ("minari", "h5py", "PIL", "lz4", "pyarrow", "msgpack")
_MEMORY_MB = 16_384


def convert(source: str, out: Path, to: str | None, say: Say) -> Conversion:
    """Nothing appears in `out` unless all of it was converted."""
    minari = _minari_folder(source)
    wanted = "rllib" if minari else "minari"
    if to not in (None, wanted):
        raise UsageError(f"{source} is {'a Minari' if minari else 'no Minari'} data set, so --to can only be {wanted}")
    files = [minari] if minari else find_files([source])
    if not (minari or re.search(r"-v\d+$", out.name)):  # Minari's ids end in a version, and name their folders
        out /= f"{slug(files[0].parent.resolve().name)}-v0"
    about = json.dumps({} if minari else fit_to_store(load_about(files)))
    options = Settings(runtime="venv", timeout=MAX_TIMEOUT_SECONDS, memory_mb=_MEMORY_MB)
    with claim_for_data(out, "data convert") as held, writing(out), Session(options, say) as session:
        stack = session.open(own_interpreter() if all(map(importlib.util.find_spec, _MODULES)) else MINARI)
        with tempfile.TemporaryDirectory(prefix=".convert-", dir=out.absolute()) as scratch:
            paths = [str(file.absolute()) for file in files]
            reply = session.ask(stack, ConvertJob(wanted, paths, scratch, _minari_id(out), about))
            if reply.failure:
                raise DataError(f"{source} cannot be converted: {reply.failure.message}")
            if minari:
                write_atomically(Path(scratch, ABOUT), about_text(json.loads(reply.facts.about)))
            held.install(Path(scratch))
        if not minari:
            _mark_namespaces(out)
    return Conversion(wanted, out, reply.facts)


def _minari_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser().resolve()


def _minari_id(out: Path) -> str:
    """Among the user's Minari data sets, the folders above it are its namespace."""
    return out.resolve().relative_to(_minari_root()).as_posix() if _minari_root() in out.resolve().parents else out.name


def _mark_namespaces(out: Path) -> None:
    for namespace in Path(_minari_id(out)).parents[:-1]:
        if not (file := _minari_root() / namespace / "namespace_metadata.json").exists():
            write_atomically(file, "{}")


def _minari_folder(source: str) -> Path | None:
    """A data set's folder, or its id among the user's Minari data sets."""
    path = path_of(source)
    folders = [path if path.exists() else _minari_root() / source]
    if path.name == "data":
        folders = [path, path.parent]
    return next((folder for folder in folders if (folder / "data" / "metadata.json").is_file()), None)

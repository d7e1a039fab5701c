"""The state that a file, a folder's listing or a module has now."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from envaudit.core.accesses import ABSENT, has_module, stamp_of
from envaudit.runs.conditions.inputs import Kind, is_stamp
from envaudit.runs.folder.ledger import LEDGER
from envaudit.runs.folder.log import LOG, RUNS
from envaudit.stacks.cache import cache_folder, content_key

_LARGE_BYTES = 8 << 20
"""The digests of such files are kept between runs, as a model's weights take long to read."""
_UNREADABLE = "unreadable"


def state_of(kind: Kind, path: Path) -> str:
    if kind is Kind.MODULE:
        return "there" if has_module(str(path)) else ABSENT
    stamp = stamp_of(path)
    try:
        if kind is Kind.LISTING and stamp != ABSENT:
            return content_key(*sorted(os.fsencode(entry.name) for entry in path.iterdir() if _is_users(entry)))
        return _digest(path) if is_stamp(stamp) else stamp
    except OSError:
        return _UNREADABLE


def holds(kind: Kind, path: Path, state: str) -> bool:
    return state == (stamp_of(path) if is_stamp(state) else state_of(kind, path))


def _is_users(entry: Path) -> bool:
    """Runs come and go, and so do the files of Python, git and editors."""
    is_passing = entry.name.startswith(".") or entry.name in ("__pycache__", RUNS.parts[0])
    return not (is_passing or os.path.exists(entry / LOG) or os.path.exists(entry / LEDGER))


def _digest(path: Path) -> str:
    status = path.stat()
    if status.st_size < _LARGE_BYTES:
        return _hashed(path)
    identity = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    kept = cache_folder() / "digests" / content_key(os.fsencode(path), repr(identity))
    with suppress(OSError):
        return os.readlink(kept)
    digest = _hashed(path)
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.symlink_to(digest)  # a link is made whole or not at all, also by two runs at once
    return digest


def _hashed(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]

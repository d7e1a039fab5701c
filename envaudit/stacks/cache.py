"""The cache of built things. Two runs that want the same entry take turns, and neither sees half of one."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from platformdirs.unix import Unix

from envaudit.core.errors import StackError

PACKAGE = Path(__file__).resolve().parents[1]
_READY = ".ready"
_STALE_SECONDS = 7 * 24 * 3600


def cache_folder() -> Path:
    """Below `~/.cache` on macOS too, as uv's own is."""
    return Path(os.environ.get("ENVAUDIT_CACHE") or Unix("envaudit").user_cache_dir).absolute()


def content_key(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()[:16]


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not str(error.filename or cache_folder()).startswith(str(cache_folder())):
            raise
        raise StackError(
            f"the cache {cache_folder()} cannot be written: {error.strerror}. ENVAUDIT_CACHE names another folder"
        ) from error


@contextmanager
def turn(name: str) -> Iterator[None]:
    """Holds a lock of this name, across processes."""
    from filelock import FileLock  # slow to import, and a run that builds nothing takes no lock

    with _writing(), FileLock(cache_folder() / "turns" / name):
        yield


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder on the cache's disk, as /tmp is often too small for an image's files."""
    parent = cache_folder() / "scratch"
    with _writing():
        parent.mkdir(parents=True, exist_ok=True)
        remove_stale(parent)  # what runs that were killed have left
        folder = Path(tempfile.mkdtemp(dir=parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def cached_folder(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    folder = cache_folder() / kind / key
    if not (folder / _READY).exists():
        with turn(f"{kind}-{key}"):
            if not (folder / _READY).exists():
                shutil.rmtree(folder, ignore_errors=True)  # what an interrupted build left
                folder.mkdir(parents=True)
                build(folder)
                (folder / _READY).touch()
    return folder


@cache
def code_digest() -> str:
    """Of envaudit's own source, which a version number does not fix in a checkout."""
    files = sorted(PACKAGE.rglob("*.py"))
    return content_key(*(content_key(file.relative_to(PACKAGE).as_posix(), file.read_bytes()) for file in files))


def remove_stale(parent: Path) -> None:
    """The folders there that have not been touched for a week."""
    for left in parent.iterdir():
        with suppress(OSError):
            if time.time() - left.stat().st_mtime > _STALE_SECONDS:
                shutil.rmtree(left)

"""The cache of built things. Two runs that want the same entry take turns, and neither sees half of one."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from envaudit.core.errors import StackError

_READY = ".ready"


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "envaudit"
    return Path(os.environ.get("ENVAUDIT_CACHE") or default).absolute()


def content_key(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()[:16]


@contextmanager
def turn(name: str) -> Iterator[None]:
    """Holds a lock of this name, across processes."""
    try:
        (cache_folder() / "turns").mkdir(parents=True, exist_ok=True)
        with (cache_folder() / "turns" / name).open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
    except OSError as error:
        if not str(error.filename or cache_folder()).startswith(str(cache_folder())):
            raise
        raise StackError(
            f"the cache {cache_folder()} cannot be written: {error.strerror}. ENVAUDIT_CACHE names another folder"
        ) from error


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

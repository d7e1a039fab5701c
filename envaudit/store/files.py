"""Writes files so that a reader, or a kill, finds the old content or the new and never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from envaudit.core.errors import StoreError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"{path} cannot be written: {error.strerror}") from error


def write_atomically(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            if os.path.lexists(partial):
                partial.unlink()

"""Reads, writes and compares files. A reader, or a kill, finds the old content or the new and never a part."""

from __future__ import annotations

import fcntl
import hashlib
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from envaudit.core.errors import StoreError

_NATIVE = re.compile(r"\.(so(\.\d+)*|dylib|pyd)$")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"{path} cannot be written: {error.strerror}") from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Around code that takes a file's data apart."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"{path} cannot be read: {error.strerror}") from error
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise StoreError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def as_text(stream: Any, errors: str = "strict", newline: str | None = None) -> io.TextIOWrapper:
    """A user's file, opened for bytes, as text: UTF-8, or UTF-16 with a byte order mark as PowerShell writes it."""
    buffered = io.BufferedReader(stream)
    # Three bytes hold any mark. Given more, the library would also guess from zeros, which a damaged file may have.
    return io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(3)[:3]), errors, newline)


def read_json(path: Path, schema: int = 1) -> dict[str, Any]:
    with reading(path):
        return parse_json(path, path.read_bytes(), schema)


def parse_json(path: Path, content: str | bytes, schema: int) -> dict[str, Any]:
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise StoreError(f"{path} is not valid JSON: {error}") from error
    found = data.get("schema") if isinstance(data, dict) else None
    if found != schema:
        raise StoreError(f"{path} has schema {found!r}; this envaudit reads schema {schema}")
    return dict(data)


def write_atomically(path: Path, content: str | bytes | Iterable[str | bytes]) -> None:
    """A large file can be given piece by piece."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                for piece in [content] if isinstance(content, (str, bytes)) else content:
                    file.write(piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            if os.path.lexists(partial):
                partial.unlink()


def records_text(head: dict[str, Any], name: str, records: Iterable[dict[str, Any]]) -> str:
    return "".join(record_pieces(head, name, map(record_line, records)))


def record_line(record: dict[str, Any]) -> str:
    return json.dumps(record, ensure_ascii=False, allow_nan=False)


def record_pieces(head: dict[str, Any], name: str, lines: Iterable[str]) -> Iterator[str]:
    """JSON with a line for each record, as their samples would fill pages."""
    yield f'{json.dumps(head, indent=1, ensure_ascii=False, allow_nan=False)[:-2]},\n "{name}": ['
    for number, line in enumerate(lines):
        yield ("," if number else "") + "\n" + line
    yield "\n]}\n"


@contextmanager
def editing(path: Path) -> Iterator[Path]:
    """Waits until nobody else edits a file in its folder, and gives the file's real path. It leaves nothing behind.

    Read the file again inside, and do no long work there.
    """
    # filelock needs a lock file, which would stay in the user's folder. So the folder itself is locked.
    real = Path(os.path.realpath(path))
    with writing(path):
        real.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(real.parent, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield real
    finally:
        os.close(descriptor)


def is_native(name: str) -> bool:
    return _NATIVE.search(name) is not None


def file_digests(place: Path) -> dict[str, str]:
    """By the path below the module or package. Native files get an empty digest, as no two builds are alike."""
    digests = {}
    for file in place.rglob("*") if place.is_dir() else [place]:
        if file.is_file() and "__pycache__" not in file.parts:
            name = file.relative_to(place).as_posix() if place.is_dir() else file.name
            digests[name] = "" if is_native(name) else hashlib.sha256(file.read_bytes()).hexdigest()[:16]
    return digests


def hold_other_code(one: dict[str, str], other: dict[str, str]) -> bool:
    """A file that only one has does not count: a wheel leaves some out, and its build adds some."""
    shared = one.keys() & other.keys()
    return not shared or any(one[name] != other[name] for name in shared)

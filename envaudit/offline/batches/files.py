"""Finds the files of a data set, and streams their lines."""

from __future__ import annotations

import codecs
import glob
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Union
from urllib.parse import unquote

from envaudit.core.errors import DataError, UsageError
from envaudit.core.files import as_text

ABOUT = "dataset.envaudit"
MAX_LINE_BYTES = 256 << 20
READ_ERRORS = (OSError, EOFError, RuntimeError, UnicodeError, zipfile.BadZipFile, zlib.error)
PARQUET = ".parquet"
_SUFFIXES = (".json", ".jsonl")

Place = Union[str, "os.PathLike[str]"]


def path_of(place: Place) -> Path:
    text = os.fspath(place)
    if local := re.match(r"file://(localhost)?", text, re.IGNORECASE):
        return Path(unquote(text[local.end() :]))
    if re.match(r"\w+://", text):
        raise DataError(f"of URIs only file:// can be used, not {text.partition(':')[0]}://; copy the data here")
    return Path(text).expanduser()


def find_files(places: Sequence[Place]) -> list[Path]:
    found: list[Path] = []
    for place in places:
        path = path_of(place)
        matches = [path] if os.path.exists(path) else map(Path, glob.glob(str(path), recursive=True))
        files = sorted((file for match in matches for file in _files_in(match)), key=_in_writing_order)
        if not files:
            raise DataError(
                f"{place} holds no .json, .zip or .parquet file" if path.is_dir() else f"no file matches {place}"
            )
        # RLlib leaves a copy of what it read from a zip beside it.
        zipped = {file.with_suffix("") for file in files if file.suffix.lower() == ".zip"}
        found += [file for file in files if file.suffix.lower() == ".zip" or not _is_copy(file, zipped)]
    return list({file.resolve(): file for file in found}.values())


def _is_copy(file: Path, zipped: set[Path]) -> bool:
    if file.with_suffix("") not in zipped or not zipfile.is_zipfile(file.with_suffix(".zip")):
        return False
    with zipfile.ZipFile(file.with_suffix(".zip")) as archive:
        members = ((member.filename, member.file_size) for member in archive.infolist())
        return (file.name, file.stat().st_size) in members


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / "data" / "metadata.json").is_file():
        raise DataError(f"{path} is a Minari data set; `envaudit data convert` makes RLlib's JSON of it")
    own = [file for file in path.iterdir() if _is_data(file.name, (*_SUFFIXES, ".zip", PARQUET)) and file.is_file()]
    # RLlib writes Parquet into OUTPUT/ENVIRONMENT/run-WORKER-NUMBER/.
    below = (
        file for runs in ("run-*", "*/run-*") for file in path.glob(f"{runs}/*") if _is_data(file.name, (PARQUET,))
    )
    return [*own, *below]


def _is_data(name: str, suffixes: tuple[str, ...]) -> bool:
    return name.lower().endswith(suffixes) and not name.rpartition("/")[2].startswith(".")


def _in_writing_order(file: Any) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d{1,18})", str(file))]


def streams_of(file: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The file, or each member of a zip, with a name for it. Nothing is extracted."""
    if file.suffix.lower() != ".zip":
        with file.open("rb", buffering=1 << 20) as stream:
            yield str(file), stream
        return
    with zipfile.ZipFile(file) as archive:
        for name in sorted((name for name in archive.namelist() if _is_data(name, _SUFFIXES)), key=_in_writing_order):
            with archive.open(name) as member:
                yield f"{file}/{name}", member


def lines_of(stream: Any) -> Iterator[bytes | None]:
    """None stands for a line that is longer than the limit."""
    # UTF-8 stays bytes: decoding it and encoding it again would slow a pass by a third.
    is_utf16 = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    text = as_text(stream) if is_utf16 else None

    def read_line(most: int) -> bytes:
        return text.readline(most).encode() if text else bytes(stream.readline(most))

    while line := read_line(MAX_LINE_BYTES + 1):
        if len(line) <= MAX_LINE_BYTES:
            yield line.removeprefix(codecs.BOM_UTF8)  # files that were joined have one each
            continue
        while line and not line.endswith(b"\n"):
            line = read_line(1 << 20)
        yield None


def require_no_data(folder: Path) -> None:
    """Two data sets in one folder would read as one."""
    names = os.listdir(folder) if folder.is_dir() else []
    if folder.is_file() or any(
        name in (ABOUT, "data") or _is_data(name, (*_SUFFIXES, ".zip", PARQUET)) for name in names
    ):
        raise UsageError(f"{folder} holds data already; name another folder")

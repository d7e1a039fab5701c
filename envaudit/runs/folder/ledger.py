"""The hidden file in which a folder lists what envaudit wrote there. Holding it open keeps other writers out."""

import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from envaudit.core.errors import StoreError, UsageError

LEDGER = ".envaudit-claim"
FOLDER, GROWING = "folder", "growing"
"""They stand in place of a file's digest. What is growing is still being written, with all that lies below it."""
_HEAD = b'{"schema": 1, "about": "The files that envaudit wrote in this folder, and may replace."}\n'


@dataclass(frozen=True)
class Entry:
    name: str
    command: str
    digests: tuple[str, ...]
    """Two while a file is being replaced, as a kill may leave either content. With none, the name is given up."""

    @property
    def line(self) -> bytes:
        return json.dumps([self.name, self.command, self.digests]).encode() + b"\n"


def digest_of(path: Path) -> str | None:
    """None if nothing readable is there. A link is never followed."""
    with contextlib.suppress(OSError):
        if path.is_symlink():
            return hashlib.sha256(b"link to " + os.fsencode(path.readlink())).hexdigest()
        if path.is_dir():
            return FOLDER
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


class Ledger:
    """A line is added for each change, and the last line of a name counts."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / LEDGER
        self._file = _locked(self._path)
        self._has_changed = False
        self.entries: dict[str, Entry] = {}
        try:
            self._read()
        except BaseException:
            self._file.close()
            raise

    def _read(self) -> None:
        self._file.seek(0)
        content = self._file.read()
        if not _HEAD.startswith(content[: len(_HEAD)]):
            raise UsageError(f"{self._path} is not a list that this envaudit wrote; give a different --out")
        whole = content[: content.rfind(b"\n") + 1]
        if whole != content:  # a kill has cut the last line
            self._file.truncate(len(whole))
        for line in whole.splitlines()[1:]:
            with contextlib.suppress(ValueError, TypeError):  # a damaged line gives no right to any file
                name, command, digests = json.loads(line)
                path = PurePosixPath(name)
                if path.parts and not path.is_absolute() and ".." not in path.parts:
                    self._remember(Entry(name, command, tuple(digests)))

    def _remember(self, entry: Entry) -> None:
        if entry.digests:
            self.entries[entry.name] = entry
        else:
            self.entries.pop(entry.name, None)

    def add(self, entries: Iterable[Entry]) -> None:
        """They are on the disk when this returns."""
        if not self._file.seek(0, os.SEEK_END):
            self._file.write(_HEAD)
        for entry in entries:
            self._file.write(entry.line)
            self._remember(entry)
        self._file.flush()
        os.fsync(self._file.fileno())
        self._has_changed = True

    def close(self) -> None:
        """Leaves one line for each name, and no file if there is none."""
        with self._file:
            if not self.entries:
                self._path.unlink(missing_ok=True)
            elif self._has_changed:
                shorter = self._path.with_name(f"{LEDGER}.partial")
                shorter.unlink(missing_ok=True)
                with shorter.open("xb") as file:
                    file.writelines([_HEAD, *(self.entries[name].line for name in sorted(self.entries))])
                    file.flush()
                    os.fsync(file.fileno())
                shorter.replace(self._path)


def _locked(path: Path) -> BinaryIO:
    """The system lets go of the lock when its holder dies.

    filelock cannot do this: it locks a file of its own, which would stay in the user's folder, or else empties ours.
    """
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o666), "a+b")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            file.close()
            raise StoreError(f"another run is writing to {path.parent}; give a different --out") from error
        if os.fstat(file.fileno()).st_nlink:
            return file
        file.close()  # the last holder replaced or removed it before letting go

"""What a watched process says of the files that it uses. Each access is one frame, written when it happens."""

from __future__ import annotations

import json
import os
import stat
from enum import Enum
from glob import escape, iglob
from typing import NamedTuple

from envaudit.core import frames
from envaudit.core.codec import from_json

TAG = b"u"
ABSENT, FOLDER, SPECIAL = "absent", "folder", "special"
TEMPORARY = "$TMPDIR/"
"""A worker's temporary folder, in the path of a file that it has left."""
_stat = os.stat
"""The real one: a watched process has `os.stat` replaced."""


class Use(str, Enum):
    READ = "read"
    PROBED = "probed"
    """It was asked about, or named to other code, which may have read it unseen."""
    LISTED = "listed"
    WRITTEN = "written"
    LEFT = "left"
    """It was written, wherever it lies. The path is spelled so that it means the same file in any worker."""
    SOUGHT = "sought"
    """A module that a folder did not have. The path is the folder and the module's name."""
    NATIVE = "native"
    """Compiled code was loaded, whose reading Python does not report."""
    PROGRAM = "program"
    """Another program was started."""
    EPISODE = "episode"
    """A command is about to record an episode."""


class Access(NamedTuple):
    use: Use
    path: str = ""
    stamp: str = ""

    def pack(self) -> bytes:
        return frames.pack_json(self, TAG)


def read_accesses(data: bytes) -> list[Access]:
    return [from_json(Access, json.loads(payload)) for _, payload in frames.unpack(data, only=(TAG,))]


def stamp_of(path: str | os.PathLike[str]) -> str:
    """Cheap to take, and different after an edit."""
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return ABSENT
    if stat.S_ISREG(status.st_mode):
        return f"{status.st_size} bytes at {status.st_mtime_ns // 1000}"
    return FOLDER if stat.S_ISDIR(status.st_mode) else SPECIAL


def has_module(path: str) -> bool:
    """Whether an import could find something at this path, which has no suffix. A folder of data is no module."""
    patterns = (".py", ".pyc", ".so", ".*.so", "/*.py", "/*.so", "/*/*.py")
    return any(next(iglob(escape(path) + pattern), None) for pattern in patterns)

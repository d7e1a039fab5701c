"""A phase's journal: a nameless file that outlives the phase, so a crash or a hang loses nothing written before it."""

from __future__ import annotations

import json
import os
import tempfile
from time import monotonic
from typing import Any

from envaudit.core import accesses, frames
from envaudit.core.codec import from_json, given_fields
from envaudit.core.jobs import Status

_STATUS = b"!"
_BEAT = b"~"
_BEAT_SECONDS = 0.05


class Journal:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.stage = ""
        self._held = b""
        self._next_beat = 0.0

    @classmethod
    def create(cls) -> Journal:
        if hasattr(os, "memfd_create"):
            return cls(os.memfd_create("journal"))
        fd, path = tempfile.mkstemp()
        os.unlink(path)
        return cls(fd)

    def hold(self, data: bytes) -> None:
        """Keeps the data for the next write."""
        self._held += data

    def write(self, data: bytes) -> None:
        data, self._held = self._held + data, b""
        while data:
            data = data[os.write(self.fd, data) :]

    def beat(self) -> None:
        """Shows that the phase makes progress, as any other write does."""
        if (now := monotonic()) > self._next_beat:
            self._next_beat = now + _BEAT_SECONDS
            self.write(frames.pack(_BEAT, b""))

    @property
    def size(self) -> int:
        return os.fstat(self.fd).st_size

    def shows_progress(self, start: int, end: int) -> tuple[bool, int]:
        """Whether a frame in this stretch is more than the note of a file that was used, as a hang may make those too.

        Also gives where the next stretch starts.
        """
        while start + frames.HEADER.size <= end:
            tag, length = frames.HEADER.unpack(os.pread(self.fd, frames.HEADER.size, start))
            if tag != accesses.TAG:
                return True, end
            start += frames.HEADER.size + length
        return False, start

    def report(self, facts: object) -> None:
        self.write(frames.pack_json(given_fields(facts)))

    def report_status(self, status: Status) -> None:
        self.write(frames.pack_json(given_fields(status), _STATUS))

    def enter(self, stage: str) -> None:
        """Names what the phase does next, so that a failure can be placed."""
        self.stage = stage
        self.write(frames.pack_json({"stage": stage}, _STATUS))

    def take(self) -> bytes:
        """Reads the whole journal and closes it."""
        with os.fdopen(self.fd, "rb") as file:
            file.seek(0)
            return file.read()


def read_reports(journal: bytes) -> tuple[dict[str, Any], Status]:
    """The facts and the status. A later value replaces an earlier one."""
    reported: dict[bytes, dict[str, Any]] = {frames.JSON: {}, _STATUS: {}}
    for tag, payload in frames.unpack(journal, only=reported):
        reported[tag].update(json.loads(payload))
    return reported[frames.JSON], from_json(Status, reported[_STATUS])

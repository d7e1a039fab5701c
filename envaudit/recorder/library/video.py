"""Pipes pictures to an ffmpeg process, whose death takes nothing else with it."""

from __future__ import annotations

import contextlib
import importlib
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envaudit.core.errors import UsageError
from envaudit.core.text import clean

PROGRAM_VARIABLE = "ENVAUDIT_FFMPEG"
# Without look-ahead or reordering, a frame is in the file soon after it is sent.
_ENCODERS = {
    "h264_nvenc": ("-preset", "p3", "-bf", "0", "-rc", "vbr", "-cq", "23", "-b:v", "0"),
    "libx264": ("-preset", "superfast", "-tune", "zerolatency", "-crf", "23"),
    "libopenh264": ("-b:v", "8M"),
    "mpeg4": ("-q:v", "3"),
}
_QUIET = ("-hide_banner", "-nostdin", "-loglevel", "error", "-y")
_COLOURS = ("-vf", "scale=out_color_matrix=bt709", "-pix_fmt", "yuv420p", "-colorspace", "bt709")
_FRAGMENTED = ("-movflags", "+frag_keyframe+empty_moov+default_base_moof", "-frag_duration", "200000")
_TRIAL_SECONDS, _END_SECONDS = 30, 600


def find_programs() -> list[str]:
    """ENVAUDIT_FFMPEG alone if it is set; else the one on the PATH, and that of imageio-ffmpeg."""
    if chosen := os.environ.get(PROGRAM_VARIABLE):
        return [chosen]
    found = [shutil.which("ffmpeg")]
    with contextlib.suppress(ImportError, RuntimeError):
        found.append(importlib.import_module("imageio_ffmpeg").get_ffmpeg_exe())
    return list(dict.fromkeys(filter(None, found)))


def require_programs(programs: Sequence[str]) -> None:
    if not programs:
        raise UsageError(
            f"there is no ffmpeg; install it (apt install ffmpeg) or the extra `record`, or set {PROGRAM_VARIABLE}"
        )


class Video:
    """A fragmented MP4, which plays up to its last fragment however we end. `close` makes it an ordinary one."""

    def __init__(self, path: Path, size: tuple[int, int], fps: int, programs: Sequence[str] = ()) -> None:
        self.path, self.frames = path, 0
        self.failure: str | None = None
        self.refused: dict[str, str] = {}
        """The encoders that failed their trial, with the reason."""
        self._source = ("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "{}x{}".format(*size), "-r", str(fps), "-i", "-")
        self._program, self.encoder = self._choose(programs or find_programs(), bytes(size[0] * size[1] * 3))
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the video)
        output = ("-g", str(2 * fps), *_FRAGMENTED, "-flush_packets", "1", "-f", "mp4", f"file:{path}")
        # Unlike a pipe, a socket can be ended although a later fork of the caller still holds it.
        self._socket, theirs = socket.socketpair()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
        with theirs:  # in a session of its own it misses a terminal's Ctrl-C, and ends in order when its input does
            self._process = subprocess.Popen(
                [*self._command(self._program, self.encoder), *output],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                start_new_session=True,
            )

    def _command(self, program: str, encoder: str) -> list[str]:
        return [program, *_QUIET, *self._source, *_COLOURS, "-c:v", encoder, *_ENCODERS[encoder]]

    def _choose(self, programs: Sequence[str], blank: bytes) -> tuple[str, str]:
        """ffmpeg lists NVENC on machines that lack it, so each encoder is given frames of the real size."""
        require_programs(programs)
        for encoder in _ENCODERS:
            for program in programs:
                reason = _run([*self._command(program, encoder), "-f", "null", "-"], blank * 2, _TRIAL_SECONDS)
                if reason is None:
                    self.refused.pop(encoder, None)
                    return program, encoder
                self.refused.setdefault(encoder, reason)
        raise UsageError(f"ffmpeg cannot encode: {self.refused['libx264']}")

    def write(self, picture: Any) -> None:
        """Does nothing once ffmpeg has died."""
        if self.failure is None:
            try:
                self._socket.sendall(picture.data.cast("B"))
                self.frames += 1
            except OSError:
                self.failure = self._end() or "ffmpeg stopped reading"

    def close(self) -> None:
        if self._errors.closed:
            return
        self.failure = self._end()
        if self.failure is None and self.frames:
            whole = self.path.with_name(f".{self.path.name}.partial")
            copying = ("-i", f"file:{self.path}", "-c", "copy", "-movflags", "+faststart", "-f", "mp4", f"file:{whole}")
            if _run([self._program, *_QUIET, *copying], b"", _END_SECONDS) is None and whole.exists():
                whole.replace(self.path)
            whole.unlink(missing_ok=True)

    def _end(self) -> str | None:
        with contextlib.suppress(OSError), self._socket:
            self._socket.shutdown(socket.SHUT_WR)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_END_SECONDS)
        self._process.kill()
        status = self._process.wait()
        with self._errors as errors:
            errors.seek(0)
            said = _first_line(errors.read(4000))
        # Some versions exit with 0 after a failed write.
        if status or "No space left" in said:
            return f"ffmpeg ended with status {status} after {self.frames} frames: {said}".rstrip(": ")
        return None


def _run(command: list[str], data: bytes, seconds: float) -> str | None:
    """Why it failed, if it did."""
    try:
        done = subprocess.run(command, input=data, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return f"no answer in {seconds} s"
    except OSError as error:
        return f"{os.path.basename(command[0])} cannot be started: {error.strerror}"
    return _first_line(done.stderr) or f"it exited with {done.returncode}" if done.returncode else None


def _first_line(said: bytes) -> str:
    return clean(said.decode(errors="replace").strip().partition("\n")[0].rpartition("] ")[2], 200)

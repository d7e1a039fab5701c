"""Learns from the kernel which of the user's files are read, for compiled code and programs other than Python.

inotify does not say who read a file, so what another program reads at the same time counts too. Where there is no
inotify, or it loses events, every file in the folders counts.
"""

import ctypes
import os
import select
import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envaudit.core.accesses import Access, Use, stamp_of
from envaudit.runs.folder import AUDIT_FILES, BISECTION_FILES, HISTORY_FILES, LEDGER, LOG, REPRODUCERS, TRACES

MOST_FOLDERS = 5000
"""Below each that is covered, the nearest first."""
_ACCESS, _MODIFY, _CLOSE_NOWRITE, _MOVED_TO, _CREATE = 0x1, 0x2, 0x10, 0x80, 0x100
_OVERFLOW, _IS_FOLDER = 0x4000, 0x40000000
_WRITES = _MODIFY | _MOVED_TO | _CREATE
_WATCHED = _ACCESS | _CLOSE_NOWRITE | _WRITES
_EVENT = struct.Struct("iIII")
_NEVER_READ = (".md", ".rst", ".ipynb", ".log")
"""People read and edit these while a run goes on."""
_RESULTS = {*AUDIT_FILES.names, *BISECTION_FILES.names, *HISTORY_FILES.names, LEDGER, TRACES, REPRODUCERS}

Hear = Callable[[Access], None]


class Opens:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._lock = threading.Lock()
        self._started = time.time()
        self._folders: dict[Path, Path] = {}
        """The folder that workers read, and its name among the user's."""
        self._watches: dict[int, Path] = {}
        self._hearers: dict[Hear, set[Path]] = {}
        self._read: set[Path] = set()
        self._sources: set[Path] = set()
        self.made: set[Path] = set()
        """What was written before anything read it, as an output is."""
        self._fd = -1
        if hasattr(self._libc, "inotify_init1"):
            self._fd = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._is_blind = self._fd < 0
        if not self._is_blind:
            self._stopped, self._stop = os.pipe()
            self._thread = threading.Thread(target=self._listen, daemon=True)
            self._thread.start()

    def cover(self, folder: Path, source: Path) -> None:
        """`source` is the folder itself, or the copy that workers read in its place."""
        with self._lock:
            if source in self._folders:
                return
            for inner in list(_folders_below(source)):
                self._folders[inner] = folder / inner.relative_to(source)
                if not self._is_blind:
                    watch = self._libc.inotify_add_watch(self._fd, os.fsencode(inner), _WATCHED)
                    self._watches[watch] = self._folders[inner]
                    self._is_blind = watch < 0 and os.access(inner, os.R_OK)

    @contextmanager
    def telling(self, hear: Hear) -> Iterator[None]:
        """Tells of each file and folder that is read meanwhile, once."""
        with self._lock:
            self._drain()
            self._hearers[hear] = set()
        try:
            yield
        finally:
            with self._lock:
                self._drain()
                if self._is_blind:
                    for path in self._everything():
                        self._tell(Use.PROBED, path, [hear])
                for path in self._sources:  # once compiled, a module's source is not opened again
                    self._tell(Use.PROBED, path, [hear])
                del self._hearers[hear]

    def _listen(self) -> None:
        poller = select.poll()
        for fd in (self._fd, self._stopped):
            poller.register(fd, select.POLLIN)
        while self._stopped not in dict(poller.poll()):
            with self._lock:
                self._drain()

    def _drain(self) -> None:
        with suppress(BlockingIOError):
            while self._fd >= 0:
                data, start = os.read(self._fd, 1 << 16), 0
                while start < len(data):
                    watch, mask, _, length = _EVENT.unpack_from(data, start)
                    start += _EVENT.size + length
                    name = os.fsdecode(data[start - length : start].rstrip(b"\0"))
                    if mask & _OVERFLOW:
                        self._is_blind = True
                    elif name and self._hearers:
                        self._hear(self._watches[watch] / name, mask)

    def _hear(self, path: Path, mask: int) -> None:
        if mask & _WRITES:
            if path not in self._read:
                self.made.add(path)
        elif mask & _IS_FOLDER:
            if mask & _ACCESS:
                self._tell(Use.LISTED, path, self._hearers)
        elif path not in self.made:
            self._read.add(path)
            if path.suffix == ".py":
                self._sources.add(path)
            self._tell(Use.PROBED, path, self._hearers)

    def _tell(self, use: Use, path: Path, hearers: Iterable[Hear]) -> None:
        if path.suffix == ".pyc":
            folder = path.parent.parent if path.parent.name == "__pycache__" else path.parent
            path = folder / (path.name.partition(".")[0] + ".py")
        if not path.name.endswith((*_NEVER_READ, "__pycache__")) and not _is_a_result(path):
            for hear in hearers:
                if path not in self._hearers[hear]:
                    self._hearers[hear].add(path)
                    hear(Access(use, str(path), stamp_of(path)))

    def _everything(self) -> Iterator[Path]:
        for source, folder in self._folders.items():
            with suppress(OSError), os.scandir(source) as entries:
                for entry in entries:
                    if entry.is_file() and entry.stat().st_mtime < self._started:
                        yield folder / entry.name

    def close(self) -> None:
        if self._fd >= 0:
            os.write(self._stop, b"!")
            self._thread.join()
            with self._lock:
                for fd in (self._fd, self._stopped, self._stop):
                    os.close(fd)
                self._fd = -1


def _is_a_result(path: Path) -> bool:
    """A command reads its own files while it writes them."""
    folder = path.parent.parent if path.parent.name in (TRACES, REPRODUCERS) else path.parent
    return (path.name in _RESULTS or folder != path.parent) and os.path.exists(folder / LEDGER)


def _folders_below(top: Path) -> Iterator[Path]:
    """Without hidden folders, virtual environments and runs."""
    waiting = deque([top])
    for _ in range(MOST_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        with suppress(OSError), os.scandir(folder) as listing:
            entries = {entry.name: entry for entry in listing}
            if folder == top or not entries.keys() & {"pyvenv.cfg", "conda-meta", LOG}:
                yield folder
                for name in sorted(entries):
                    if not name.startswith(".") and name != "node_modules" and entries[name].is_dir():
                        waiting.append(folder / name)

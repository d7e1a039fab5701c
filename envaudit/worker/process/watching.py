"""Reports the files that this process uses, through Python's audit hooks. It is never done to a timing.

Python and the installed packages are left out: the host knows those by their versions and contents.
"""

from __future__ import annotations

import importlib.util
import os
import pathlib
import re
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from typing import Any

import envaudit
from envaudit.core.accesses import ABSENT, TEMPORARY, Access, Use, stamp_of
from envaudit.hooks import MARK

INSTALLED = re.compile(r"/(site|dist)-packages(/|$)")
_PYTHONS = os.path.dirname(os.__file__)
_OF_THE_SYSTEM = (
    *("/proc", "/sys", "/dev", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/System"),
    *("/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/share", "/var/cache"),
)
_IMPORT_SYSTEM = ("importlib._bootstrap", "_frozen_importlib", "importlib.metadata", "importlib_metadata", "zipimport")
_STARTING_INTERPRETERS = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")
"""Python raises no event for what these start."""


def ours() -> list[str]:
    """The folders of a worker that hold nothing of the user's."""
    return [os.path.dirname(os.path.realpath(envaudit.__file__)), os.environ["TMPDIR"]]


class Watch:
    def __init__(self, write: Callable[[bytes], None], skipped: Sequence[str], skips_installed: bool = True) -> None:
        self._write, self._skips_installed = write, skips_installed
        pythons = [f"{prefix}/{name}" for prefix in (sys.prefix, sys.base_prefix) for name in ("bin", "lib", "lib64")]
        system = [folder for folder in (*_OF_THE_SYSTEM, *pythons) if not f"{os.getcwd()}/".startswith(f"{folder}/")]
        self._skipped = tuple(f"{folder}/" for folder in (*skipped, *system))
        self._seen: set[tuple[Use, str]] = set()
        self._thread = threading.local()

    def start(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "import": self._imported,
            "sqlite3.connect": self._connected,
            "ctypes.dlsym": self._bound,
            "envaudit.episode": lambda: self._write(Access(Use.EPISODE).pack()),
            **dict.fromkeys(("os.listdir", "os.scandir"), self._listed),
            "os.rename": self._renamed,
            **dict.fromkeys(("os.mkdir", "os.remove", "os.rmdir"), self._altered),
            **dict.fromkeys(("subprocess.Popen", "os.posix_spawn", "os.exec", "os.system"), self._started),
        }

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                self.hear(handlers[event], *arguments)

        sys.addaudithook(hook)
        sys.meta_path.insert(0, self)
        for name in ("stat", "access"):
            real = getattr(os, name)
            setattr(os, name, probe := _Probe(self, real))
            for group in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
                if real in group:
                    group.add(probe)
        if sys.version_info < (3, 11):
            pathlib._NormalAccessor.stat = os.stat

    def hear(self, handler: Callable[..., None], *arguments: Any) -> None:
        """What we do here is not reported, and a path that no file can have is left for its caller to meet."""
        if not getattr(self._thread, "is_busy", False):
            self._thread.is_busy = True
            try:
                with suppress(OSError, TypeError, ValueError):
                    handler(*arguments)
            finally:
                self._thread.is_busy = False

    def note(self, use: Use, path: Any = None) -> None:
        name = "" if path is None else _absolute(path)
        if (use, name) not in self._seen and not self._is_skipped(name):
            self._seen.add((use, name))
            self._write(Access(use, name, stamp_of(name)).pack())

    def _left(self, path: Any) -> None:
        name = _absolute(path)
        if (Use.LEFT, name) not in self._seen and not (name.startswith(("/dev/", "/proc/")) or _is_called_by_imports()):
            self._seen.add((Use.LEFT, name))
            self._write(Access(Use.LEFT, _portable(name)).pack())

    def note_named(self, words: Iterable[Any]) -> None:
        """Words that are given to code which we may not see."""
        for word in map(os.fsdecode, words):
            for name in (word, word.partition("=")[2]):
                if stamp_of(name) != ABSENT:
                    self.note(Use.PROBED, name)

    def _is_skipped(self, path: str) -> bool:
        if INSTALLED.search(path):
            return self._skips_installed
        return f"{path}/".startswith((*self._skipped, f"{_PYTHONS}/")) or "/__pycache__" in path or path.endswith(MARK)

    def _opened(self, path: Any, mode: str | None, flags: int) -> None:
        name = os.fsdecode(path)
        if flags & (os.O_WRONLY | os.O_RDWR) and not os.path.isdir(name):  # a temporary file is opened by its folder
            self._left(name)
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL):
            if not _is_called_by_imports():
                self.note(Use.WRITTEN, name)
        elif name.endswith(".pyc") and _is_called_by_imports() and f".{sys.implementation.cache_tag}." in name:
            self.note(Use.READ, importlib.util.source_from_cache(name))
        elif flags & os.O_CREAT and stamp_of(name) == ABSENT:
            self.note(Use.WRITTEN, name)
        else:
            self.note(Use.READ, name)

    def _imported(self, name: str, file: str | None, *search: object) -> None:
        """Python gives a file only for a compiled module. numpy's leave the opening of files to Python."""
        if file is not None:
            self.note(Use.READ, file)
            if name.partition(".")[0] != "numpy" and "/lib-dynload/" not in file:
                self.note(Use.NATIVE)

    def _connected(self, database: Any) -> None:
        """SQLite does not say whether it writes."""
        path, _, options = os.fsdecode(database).removeprefix("file:").partition("?")
        self.note(Use.READ, path)
        if "mode=ro" not in options:
            self.note(Use.WRITTEN, path)
            if path not in ("", ":memory:"):
                self._left(path)

    def _bound(self, library: object, name: object) -> None:
        if not _caller().startswith(("envaudit.", "numpy.")):
            self.note(Use.NATIVE)

    def _listed(self, path: Any) -> None:
        if not _is_called_by_imports():
            self.note(Use.LISTED, os.curdir if path is None else path)

    def _altered(self, *arguments: Any) -> None:
        if not _is_called_by_imports():
            for path in arguments:
                if not isinstance(path, int):
                    self.note(Use.WRITTEN, path)

    def _renamed(self, source: Any, target: Any, *more: Any) -> None:
        self._altered(source, target)
        self._left(target)

    def _started(self, program: Any, words: Sequence[Any] = (), *more: object) -> None:
        self.note(Use.PROGRAM)
        self.note_named(words or os.fsdecode(program).split())

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        """As a finder it finds nothing, but it hears of each import, also of one that fails."""
        self.hear(self._sought, name, list(sys.path if path is None else path))

    def _sought(self, name: str, folders: Sequence[str]) -> None:
        if name in _STARTING_INTERPRETERS:
            self.note(Use.PROGRAM)
        for folder in map(_absolute, folders):
            if not self._is_skipped(folder):
                if folder.endswith((".zip", ".egg", ".whl")):
                    self.note(Use.READ, folder)
                elif (spec := PathFinder.find_spec(name.rpartition(".")[2], [folder])) is None or not spec.loader:
                    self.note(Use.SOUGHT, os.path.join(folder, name.rpartition(".")[2]))


class _Probe:
    """Stands in for a function that asks about a path, as Python raises no event for those."""

    def __init__(self, watch: Watch, real: Callable[..., Any]) -> None:
        self._watch, self.__wrapped__ = watch, real
        self.__module__, self.__name__ = os.__name__, real.__name__

    def __call__(self, path: Any, *arguments: Any, **options: Any) -> Any:
        self._watch.hear(self._watch.note, Use.PROBED, path)
        return self.__wrapped__(path, *arguments, **options)

    def __reduce__(self) -> str:
        return str(self.__name__)


def _absolute(path: Any) -> str:
    name = os.fsdecode(path)
    return os.path.realpath(name) if os.pardir in name.split(os.sep) else os.path.abspath(name)


def _portable(path: str) -> str:
    """Workers of one stack differ in their temporary folder, and a reproducer may have another home."""
    starts = {os.environ.get("TMPDIR", ""): TEMPORARY, os.getcwd(): "./", os.path.expanduser("~"): "~/"}
    for folder, start in starts.items():
        if len(folder) > 1 and path.startswith(f"{folder}/"):
            return start + path[len(folder) + 1 :]
    return path


def _caller() -> str:
    """The module that caused the event."""
    frame: Any = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__") in (__name__, "ctypes", "pathlib"):
        frame = frame.f_back
    return str(frame and frame.f_globals.get("__name__"))


def _is_called_by_imports() -> bool:
    """It lists each folder on its path and writes bytecode. What matters of that is reported as modules."""
    return _caller().startswith(_IMPORT_SYSTEM)


def appender(fd: int) -> Callable[[bytes], None]:
    """Writes to an open file, unless the process has closed it: another file may have its number by then."""
    file = os.fstat(fd)

    def write(data: bytes) -> None:
        if os.path.samestat(os.fstat(fd), file):
            os.write(fd, data)

    return write

"""Has a process pose as one on another machine. Reproducers hold these functions, so they use nothing of ours."""

from __future__ import annotations

import builtins
import functools
import glob
import io
import os
import pathlib
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from envaudit.core.causes import Cause


def reverse_listings() -> None:
    """Folders list their files in the opposite order, as another file system may."""
    listdir, scandir = os.listdir, os.scandir

    class Entries:
        def __init__(self, *folder: Any, **keywords: Any) -> None:
            with scandir(*folder, **keywords) as entries:
                self.entries = reversed(list(entries))

        def __iter__(self) -> Iterator[Any]:
            return self

        def __next__(self) -> Any:
            return next(self.entries)

        def __enter__(self) -> Any:
            return self

        def close(self, *error: object) -> None:
            pass

        __exit__ = close

    def names(*folder: Any, **keywords: Any) -> Any:
        return listdir(*folder, **keywords)[::-1]

    vars(os).update(listdir=names, scandir=Entries)
    os.supports_fd.update({names, Entries})
    # Some releases of Python keep the functions here.
    for holder in (getattr(pathlib, "_NormalAccessor", None), getattr(glob, "_StringGlobber", None)):
        for name in ("listdir", "scandir"):
            if getattr(holder, name, None) in (listdir, scandir):
                setattr(holder, name, staticmethod(getattr(os, name)))


def change_cpu_count() -> None:
    """A small machine poses as a large one, and a large one as the smallest."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count, sysconf = 1 if usable > 3 else 9 + (os.cpu_count() == 9), os.sysconf
    stand_ins = {
        "cpu_count": lambda: count,
        "process_cpu_count": lambda: count,
        "sched_getaffinity": lambda pid: set(range(count)),
        "sched_setaffinity": lambda pid, cpus: None,
        "sysconf": lambda name: count if str(name).startswith("SC_NPROCESSORS") else sysconf(name),
    }
    vars(os).update({name: call for name, call in stand_ins.items() if hasattr(os, name)})


POSES = {Cause.FILE_ORDER: reverse_listings, Cause.CPU_COUNT: change_cpu_count}


def keep_files_in(folder: str, paths: Sequence[str], starts_empty: bool) -> None:
    """Temporary files, and these others, are read and written in the folder. The real ones stay as they are."""
    tempfile.tempdir = os.environ["TMPDIR"] = folder
    places = {}
    for number, path in enumerate(paths):
        real = os.path.abspath(os.path.expanduser(path))
        places[real] = os.path.join(folder, f"{number}-{os.path.basename(real)}")
        if not starts_empty and os.path.isfile(real) and not os.path.exists(places[real]):
            shutil.copyfile(real, places[real])

    def placed(path: Any) -> Any:
        return places.get(os.path.abspath(path), path) if isinstance(path, (str, os.PathLike)) else path

    def call_placed(call: Callable[..., Any], count: int, /, *arguments: Any, **keywords: Any) -> Any:
        return call(*map(placed, arguments[:count]), *arguments[count:], **keywords)

    names = ("open", "stat", "lstat", "access", "remove", "unlink", "utime", "chmod", "rename", "replace")
    calls: list[tuple[Any, str]] = [(builtins, "open"), (io, "open"), *((os, name) for name in names)]
    calls += [(pathlib._NormalAccessor, name) for name in names if sys.version_info < (3, 11)]  # type: ignore
    if any(path.endswith((".db", ".sqlite", ".sqlite3")) for path in paths):
        calls.append((__import__("sqlite3"), "connect"))
    for owner, name in calls:
        if hasattr(owner, name):
            count = 2 if name in ("rename", "replace") else 1
            setattr(owner, name, functools.partial(call_placed, getattr(owner, name), count))

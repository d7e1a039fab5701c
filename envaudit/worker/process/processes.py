"""Forking, finding, weighing and ending the processes below this one."""

from __future__ import annotations

import contextlib
import gc
import mmap
import os
import random
import resource
import signal
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable

_PR_SET_CHILD_SUBREAPER = 36
_HAS_PROC = os.path.exists("/proc/self/stat")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_PATIENCE_SECONDS = 10
_SECONDS = struct.Struct("d")


def adopt_orphans() -> None:
    """Keeps every descendant below this process, even one that detaches. Only Linux can."""
    if sys.platform == "linux":
        with contextlib.suppress(ImportError, OSError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def stay_on_core(core: int | None) -> None:
    if core is not None:
        with contextlib.suppress(OSError):  # a container may have other cores than the host
            os.sched_setaffinity(0, {core})


def is_parent() -> bool:
    """As `has_children`, but it leaves an ended child for its owner to find. False where the system cannot tell."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except (ChildProcessError, AttributeError):
        return False
    return True


def has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def other_threads_cpu_seconds() -> float:
    """The least of some readings, as each adds the time between its two clocks."""
    return min(-time.thread_time() + time.process_time() for _ in range(3))


def children_cpu_seconds() -> float:
    """Of those that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents():
        children.setdefault(parent, []).append(pid)
    found = list(children.get(os.getpid(), ()))
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found


def _parents() -> list[tuple[int, int]]:
    if not _HAS_PROC:
        return [(int(pid), int(parent)) for pid, parent in map(str.split, _ps("-A", "-o", "pid=,ppid="))]
    pairs = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as stat:
            pairs.append((int(name), int(stat.read(1024).rpartition(b")")[2].split()[1])))
    return pairs


def _ps(*arguments: str) -> list[str]:
    return subprocess.run(["ps", *arguments], capture_output=True, text=True).stdout.strip().splitlines()


def resident_bytes(pid: int) -> int:
    with contextlib.suppress(OSError, IndexError, ValueError):
        if not _HAS_PROC:
            return int(_ps("-o", "rss=", "-p", str(pid))[0]) * 1024
        with open(f"/proc/{pid}/statm", "rb", buffering=0) as statm:
            return int(statm.read(256).split()[1]) * _PAGE_BYTES
    return 0


def live_bytes() -> int:
    """What this process has resident, less its garbage and, with glibc, the heap's free pages. A leak would fill
    those first, and look flat meanwhile."""
    gc.collect()
    with contextlib.suppress(ImportError, OSError, AttributeError):
        import ctypes

        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))
    return resident_bytes(os.getpid())


def peak_bytes() -> int:
    """The most that this process has had resident."""
    return proc_bytes("/proc/self/status", b"VmHWM:") or rough_peak_bytes()


def rough_peak_bytes() -> int:
    """Far quicker to read. In a process that was spawned, it is at least that of the parent."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def share_bytes(pid: int) -> int:
    """Resident memory with shared pages divided among their users, so that a sum counts each once. Slower."""
    return proc_bytes(f"/proc/{pid}/smaps_rollup", b"Pss:") or resident_bytes(pid)


def proc_bytes(path: str, label: bytes) -> int | None:
    with contextlib.suppress(OSError), open(path, "rb") as lines:
        return next((int(line.split()[1]) * 1024 for line in lines if line.startswith(label)), None)
    return None


def end_descendants() -> None:
    """Kills and reaps whatever is left below this process."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            break
        for pid in descendants():
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.002)


class ChildSignal:
    """A descriptor that becomes readable when a child ends."""

    def __init__(self) -> None:
        self.fd, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)

    def clear(self) -> None:
        os.read(self.fd, 4096)

    def close(self) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.close(self.fd)
        os.close(self._writer)


class ForkFailed(Exception):
    """The copy raised or died."""


def can_fork() -> bool:
    """macOS's system libraries do not survive a fork."""
    return sys.platform != "darwin" and os.environ.get("ENVAUDIT_START") != "spawn"


def count_descriptors() -> int:
    return _count("/proc/self/fd")


def count_threads() -> int:
    return max(threading.active_count(), _count("/proc/self/task"))


def is_copyable(descriptors: int) -> bool:
    """A fork loses threads, and shares children and open files with the original. `descriptors` were open before any
    instance was made."""
    return can_fork() and count_threads() == 1 and not has_children() and count_descriptors() <= descriptors


def _count(folder: str) -> int:
    with contextlib.suppress(OSError):
        return len(os.listdir(folder))
    return 0


def in_fork(work: Callable[[], float]) -> float:
    """Returns the number that the work does. A copy of a new instance is far cheaper than making another."""
    state = random.getstate()  # Python reseeds `random` in a forked child
    with mmap.mmap(-1, _SECONDS.size) as shared:
        pid = os.fork()
        if pid == 0:
            status = 1
            try:
                random.setstate(state)
                shared[:] = _SECONDS.pack(work())
                end_descendants()
                status = 0
            finally:
                os._exit(status)
        if os.waitpid(pid, 0)[1]:
            raise ForkFailed
        return float(_SECONDS.unpack(shared)[0])

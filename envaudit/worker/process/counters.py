"""Counts the machine instructions of the calling thread: with the processor's counters, or else under Valgrind."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import mmap
import os
import platform
import re
import shutil
import struct
import subprocess
from abc import ABC, abstractmethod
from collections import Counter
from pathlib import Path
from typing import NoReturn

from envaudit.worker.process import processes

PROCESSOR, VALGRIND = "processor", "valgrind"


class CannotCount(Exception):
    pass


class InstructionCounter(ABC):
    """It starts switched off."""

    @abstractmethod
    def toggle(self) -> None: ...

    @abstractmethod
    def take(self) -> int:
        """The count since the last `take`."""

    def last_dump(self) -> str:
        """What `functions_in` reads, of the last `take`. Empty for a counter that does not know the functions."""
        return ""


_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_INSTRUCTIONS = (0, 1)
"""The type and the number of the kernel's event."""
_ENABLE, _DISABLE = 0x2400, 0x2401
_WITH_TIMES = 1 | 2
_DISABLED_AND_WITHOUT_KERNEL = 1 | 1 << 5 | 1 << 6


class ProcessorCounter(InstructionCounter):
    def __init__(self, event: tuple[int, int] = _INSTRUCTIONS) -> None:
        kind, number = event
        attributes = struct.pack("IIQ16xQQ16x", kind, 64, number, _WITH_TIMES, _DISABLED_AND_WITHOUT_KERNEL)
        if platform.system() != "Linux" or platform.machine() not in _PERF_EVENT_OPEN:
            raise CannotCount("this system has no counters that envaudit can read")
        call = ctypes.c_long(_PERF_EVENT_OPEN[platform.machine()])
        of_this_thread_on_any_core = map(ctypes.c_long, (0, -1, -1, 0))
        syscall = ctypes.CDLL(None, use_errno=True).syscall
        self._fd: int = syscall(call, ctypes.create_string_buffer(attributes), *of_this_thread_on_any_core)
        if self._fd < 0:
            raise CannotCount(f"the kernel gives no counter: {os.strerror(ctypes.get_errno())}")
        self._is_on, self._taken = False, 0

    def toggle(self) -> None:
        self._is_on = not self._is_on
        fcntl.ioctl(self._fd, _ENABLE if self._is_on else _DISABLE)

    def take(self) -> int:
        total, enabled, running = struct.unpack("QQQ", os.read(self._fd, 24))
        if running != enabled:
            raise CannotCount("the processor's counter was not ours all the time")
        count, self._taken = total - self._taken, total
        return int(count)

    def close(self) -> None:
        os.close(self._fd)


_REQUEST_CODE = {
    # mov rax, rdi; xor edx, edx; rol rdi by 3, 13, 61 and 51; xchg rbx, rbx; mov rax, rdx; ret
    "x86_64": "4889f8 31d2 48c1c703 48c1c70d 48c1c73d 48c1c733 4887db 4889d0 c3",
    # mov x4, x0; mov x3, 0; ror x12 by 3, 13, 51 and 61; orr x10, x10, x10; mov x0, x3; ret
    "aarch64": "e40300aa 030080d2 8c0dcc93 8c35cc93 8ccdcc93 8cf5cc93 4a010aaa e00303aa c0035fd6",
}
"""A function that hands Valgrind a request. Its instructions do nothing on a real processor, and need no compiler."""
_IS_RUNNING = 0x1001
_DUMP, _TOGGLE, _INSTRUMENT = (ord("C") << 24 | ord("T") << 16 | number for number in (0, 2, 4))
_TUNABLES = "glibc.cpu.x86_rep_stosb_threshold=0x7fffffff:glibc.cpu.x86_rep_movsb_threshold=0x7fffffff"
"""Without these, `memset` and `memcpy` use one instruction that Valgrind counts once for each byte."""
_OPTIONS = (
    *("--command-line-only=yes", "--quiet", "--vgdb=no", "--fair-sched=try", "--tool=callgrind"),
    *("--instr-atstart=no", "--collect-atstart=no", "--separate-recs=1", "--compress-strings=no"),
)
_DUMPS = "callgrind"


def become_valgrind(command: list[str]) -> NoReturn:
    """Replaces this process. Until a fork makes a `Callgrind`, the command runs only a few times slower."""
    dumps = os.path.join(os.environ["TMPDIR"].replace("%", "%%"), f"{_DUMPS}.%p")
    tunables = ":".join(filter(None, [os.environ.get("GLIBC_TUNABLES"), _TUNABLES]))
    words = [VALGRIND, *_OPTIONS, f"--callgrind-out-file={dumps}", *command]
    os.execvpe(VALGRIND, words, {**os.environ, "GLIBC_TUNABLES": tunables})


class Callgrind(InstructionCounter):
    def __init__(self, folder: str) -> None:
        """`folder` is the temporary one with which the process became Valgrind."""
        self._stem, self._dumps = os.path.join(folder, f"{_DUMPS}.{os.getpid()}"), 0
        self._dump = b""
        self._code = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        self._code.write(bytes.fromhex(_REQUEST_CODE[platform.machine()]))
        address = ctypes.addressof(ctypes.c_char.from_buffer(self._code))
        self._send = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p)(address)
        requests = (_IS_RUNNING, _DUMP, _TOGGLE, _INSTRUMENT)
        self._requests = {request: (ctypes.c_size_t * 6)(request) for request in requests}
        if not self._send(self._requests[_IS_RUNNING]):
            raise CannotCount("the process does not run under Valgrind")
        self._send(self._requests[_INSTRUMENT])

    def toggle(self) -> None:
        self._send(self._requests[_TOGGLE])

    def take(self) -> int:
        """All that runs now is slow, so the dump is hardly looked at."""
        self._send(self._requests[_DUMP])
        self._dumps += 1
        path = f"{self._stem}.{self._dumps}"
        with open(path, "rb", buffering=0) as file:
            self._dump = file.read()
        os.unlink(path)
        return int(self._dump.partition(b"\nsummary:")[2].partition(b"\n")[0])

    def last_dump(self) -> str:
        return self._dump.decode(errors="replace")


def functions_in(dump: str) -> Counter[str]:
    """The own instructions of each function, by names without the versions and suffixes that builds give them."""
    found: Counter[str] = Counter()
    library, function, is_call = "", "", False
    for line in dump.splitlines():
        key, _, value = line.partition("=")
        if key == "ob":
            library = re.split(r"[.-]", os.path.basename(value))[0]
        elif key == "fn":
            function = "" if value.startswith("0x") else re.split(r"[.(@']", value)[0]
        elif re.fullmatch(r"[-+*\d]\S* \d+ *", line) and not is_call:
            found[f"{library}:{function}"] += int(line.split()[1])
        is_call = key == "calls"  # the next line holds all that the callee did
    return found


def find_counter(allows_processor: bool = True) -> str:
    """The best counter here, in words that start with its kind. Two counts can be compared if these are the same."""
    system = f"{platform.machine()}, {' '.join(platform.libc_ver())}"
    if allows_processor and _processor_counts():
        return f"{PROCESSOR} ({_cpu_fact('model name') or _cpu_fact('CPU part')}, {system})"
    if platform.machine() not in _REQUEST_CODE or not processes.can_fork():
        raise CannotCount("instructions cannot be counted on this system")
    if shutil.which(VALGRIND) is None:
        raise CannotCount("the processor offers no counters, and Valgrind is not installed")
    done = subprocess.run([VALGRIND, "--tool=callgrind", "--version"], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise CannotCount(f"Valgrind does not run: {done.stderr.strip()[-200:]}")
    # Valgrind shows a program one of a few fixed processors, and the same one wherever there is AVX2.
    vectors = ", avx2" if "avx2" in _cpu_fact("flags").split() else ""
    return f"{done.stdout.strip()} ({system}{vectors})"


def _processor_counts() -> bool:
    """Some virtual machines offer a counter that counts nothing. With two kinds of cores, one counts on one kind."""
    if os.path.exists("/sys/devices/cpu_atom"):
        return False
    counts = []
    with contextlib.suppress(CannotCount, OSError), contextlib.closing(ProcessorCounter()) as counter:
        for length in (50_000, 50_000, 50_000, 100_000):
            counter.toggle()
            sum([0] * length)
            counter.toggle()
            counts.append(counter.take())
        _, first, second, doubled = counts
        return first > 0 and abs(second / first - 1) < 0.01 and abs(doubled / first - 2) < 0.1
    return False


def _cpu_fact(name: str) -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith(name):
                return line.partition(":")[2].strip()
    return ""

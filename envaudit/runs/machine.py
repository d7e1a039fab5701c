"""The machine that a run was made on."""

import contextlib
import hashlib
import math
import os
import platform
import random
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envaudit.core.text import slug


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cpu_quotas()])


def cpu_quotas(groups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> Iterator[int]:
    """In whole cores: those of our control group and of each above it. A pod sees all the cores of its host."""
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers == "" or "cpu" in controllers.split(","):
                for group in (own := Path(name.lstrip("/")), *own.parents):
                    files = ["cpu.max"] if not controllers else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
                    with contextlib.suppress(OSError, ValueError):  # "max" is no limit, and neither is -1
                        texts = [(groups / controllers / group / file).read_text() for file in files]
                        quota, period = map(int, " ".join(texts).split())
                        if quota > 0:
                            yield math.ceil(quota / period)


@contextlib.contextmanager
def claimed_core() -> Iterator[int | None]:
    """A core that no other run of envaudit times on. None if all are taken, or processes cannot be bound to one."""
    cores = list(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    # Runs in two containers do not see each other's claims, and should not both start with the same core.
    random.SystemRandom().shuffle(cores)
    for core in cores:
        with socket.socket(socket.AF_UNIX) as claim:
            try:  # such a name is no file, is seen by all users, and is free again however its owner ends
                claim.bind(f"\0envaudit-core-{core}")
            except OSError:
                continue
            yield core
            return
    yield None


def describe_machine() -> dict[str, Any]:
    return {
        "cpu": _cpu(),
        "cores": usable_cores(),
        "architecture": platform.machine(),
        "system": f"{platform.system()} {platform.release()}",
        "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
    }


def _cpu() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def machine_words(machine: dict[str, Any]) -> str:
    return f"{machine['cpu']}, {machine['cores']} cores, {machine['memory_bytes'] / 2**30:.0f} GB, {machine['system']}"


def machine_name(machine: dict[str, Any]) -> str:
    """Safe in a path and in HTML. Machines that differ in anything we know of have different names."""
    return f"{slug(machine['cpu'])[:30]}-{hashlib.sha256(machine_words(machine).encode()).hexdigest()[:6]}"

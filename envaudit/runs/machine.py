"""The machine that a run was made on."""

import contextlib
import hashlib
import os
import platform
from pathlib import Path
from typing import Any

from envaudit.core.text import slug


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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

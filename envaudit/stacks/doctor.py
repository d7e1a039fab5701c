"""Finds out what this machine can do, without changing it."""

import os
import platform
import re
import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass

from envaudit.core.errors import StackError
from envaudit.stacks.cache import cache_folder
from envaudit.stacks.docker.engine import LOCAL, LOCAL_TAG, Engine, base_name, connect, image_id
from envaudit.stacks.uv import uv
from envaudit.worker.process.counters import CannotCount, find_counter

QUIET_PERCENT = 5
_LEAST_FREE_BYTES = 3 << 30


@dataclass(frozen=True)
class Item:
    name: str
    ok: bool
    detail: str
    remedy: str = ""


def examine(base: str | None, cores: int) -> list[Item]:
    items = [Item("python", True, f"{platform.python_version()}, with {uv('--version', doing='running uv').strip()}")]
    try:
        engine = connect()
        items += [Item("engine", True, f"Docker {engine.version()['Version']}"), _base(engine, base_name(base))]
    except StackError as error:
        problem, _, remedy = str(error).partition("; ")
        items.append(Item("engine", False, problem, f"{remedy}, or do without: virtual environments need no engine"))
        items.append(Item("base image", False, "not looked for, as there is no engine"))
    return [
        *items,
        _program("GPU", ["nvidia-smi", "-L"], "install NVIDIA's driver if there is a card; an audit needs none"),
        _program("ffmpeg", ["ffmpeg", "-version"], "apt install ffmpeg, or brew install ffmpeg; an audit needs none"),
        _counter(),
        Item("cores", True, f"{cores} usable, load {os.getloadavg()[0]:.1f}"),
        _cache(),
        _noise(),
    ]


def _base(engine: Engine, name: str) -> Item:
    if image_id(engine, LOCAL_TAG if name == LOCAL else name):
        return Item("base image", True, f"{name} is here")
    if name != LOCAL:
        remedy = "the first build pulls it; with no registry, install mmdebstrap and set ENVAUDIT_BASE=local"
        return Item("base image", False, f"{name} is not here yet", remedy)
    if shutil.which("mmdebstrap"):
        return Item("base image", True, "local: the first build makes it with mmdebstrap")
    return Item("base image", False, "local: mmdebstrap is not installed", "apt install mmdebstrap")


def _program(name: str, command: list[str], remedy: str) -> Item:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return Item(name, False, f"{command[0]} is not installed, or does not run", remedy)
    return Item(name, True, done.stdout.partition("\n")[0].partition(" Copyright")[0])


def _counter() -> Item:
    """That of virtual environments and interpreters. An image has its own Valgrind."""
    try:
        counter = find_counter()
    except CannotCount as error:
        remedy = "use --runtime docker, whose images have Valgrind"
        if platform.system() == "Linux":
            remedy = f"install Valgrind (apt install valgrind, dnf install valgrind, or from conda-forge), or {remedy}"
        return Item("instructions", False, f"{error}, so costs are judged by time alone", remedy)
    release = re.match(r"valgrind-(\d+)\.(\d+)", counter)
    if release and tuple(map(int, release.groups())) < (3, 24):
        remedy = "install 3.24 or later, as from conda-forge, or use --runtime docker"
        return Item("instructions", False, f"counted by {counter}, which may be too old for MuJoCo 4", remedy)
    return Item("instructions", True, f"counted by {counter}")


def _cache() -> Item:
    folder = next(path for path in (cache_folder(), *cache_folder().parents) if os.path.exists(path))
    free = shutil.disk_usage(folder).free
    ok = free >= _LEAST_FREE_BYTES and os.access(folder, os.W_OK)
    remedy = "" if ok else "set ENVAUDIT_CACHE to a writable folder with 3 GB free"
    return Item("cache", ok, f"{cache_folder()}, {free / 2**30:.0f} GB free", remedy)


def _noise() -> Item:
    samples = []
    for _ in range(60):
        started = time.perf_counter()
        sum(number * number for number in range(300_000))
        samples.append(time.perf_counter() - started)
    deciles = statistics.quantiles(samples, n=10)
    percent = 100 * (deciles[-1] - deciles[0]) / statistics.median(samples)
    quiet = percent <= QUIET_PERCENT
    detail = f"a fixed loop's time varied by {percent:.1f}% (10th to 90th percentile of {len(samples)})"
    remedy = "" if quiet else "stop other work, or time on a machine that is not shared"
    return Item("timing noise", quiet, detail, remedy)

"""Adds torch and the trainer to a stack's lock."""

import os
import re
import shutil
import sys
from pathlib import Path

from envaudit.core.errors import StackError
from envaudit.stacks.cache import cached_folder, content_key
from envaudit.stacks.families import IMAGES
from envaudit.stacks.installer import pip
from envaudit.stacks.origins import name_of, split_origin
from envaudit.stacks.uv import BASE_PYTHON

TORCH_VARIABLE = "ENVAUDIT_TORCH"
_MAY_MOVE = ("absl-py", "filelock", "fsspec", "packaging", "setuptools", "typing-extensions")
"""The only packages of a stack that give way to torch's needs. An old one of these would force an old torch."""
_QUIET = ("--no-header", "--no-annotate", "--python", BASE_PYTHON)
_HEAVY = re.compile(r"(torch|triton|nvidia-[\w-]+|cuda-[\w-]+)==")


def with_torch(lock: str, name: str, target: tuple[str, ...]) -> str:
    own = lock.splitlines()
    pinned = [line for line in (IMAGES / "training.txt").read_text().splitlines() if not line.startswith("#")]
    added = [line for line in pinned if name_of(line) not in map(name_of, own)]
    loosened = [name_of(line) if name_of(line) in _MAY_MOVE else line for line in own]
    # Our versions if they fit; else the newest that leave the whole stack as it is.
    choices = ([*loosened, *added], [*own, *map(name_of, added)])
    attempts = [(backend, wanted) for wanted in choices for backend in _backends()]

    def resolve(folder: Path) -> None:
        # uv prefers the versions that its output file holds.
        versions = [split_origin(line)[0] for line in (*own, *added) if _is_versioned(line)]
        (folder / "lock").write_text("".join(f"{line}\n" for line in versions))
        for number, (backend, wanted) in enumerate(attempts, 1):
            try:
                options = (*_QUIET, *target, *backend, "--output-file", str(folder / "lock"))
                pip("compile", *options, *_leaving_out(own), lines=wanted, doing=f"adding torch to {name}")
                return
            except StackError:
                if number == len(attempts):
                    raise

    folder = cached_folder("locks", content_key(BASE_PYTHON, repr((target, attempts))), resolve)
    kept = {split_origin(line)[0].partition(";")[0].strip(): split_origin(line)[1] or "" for line in own}
    versions = filter(_is_versioned, (folder / "lock").read_text().splitlines())
    resolved = [f"{line}{kept.get(line, '')}" for line in versions]
    # Options and local code keep the stack's own lines, which carry their digests.
    return "".join(f"{line}\n" for line in (*(line for line in own if not _is_versioned(line)), *resolved))


def _leaving_out(lines: list[str]) -> list[str]:
    """uv's options that keep addresses out of the cached lock, as they may hold a password."""
    return [word for line in lines if " @ " in line for word in ("--no-emit-package", name_of(line))]


def _is_versioned(line: str) -> bool:
    return re.match(r"[\w.-]+==", line) is not None


def _backends() -> list[tuple[str, ...]]:
    """uv's options for each source to try. The index's build for Linux brings 5 GB of CUDA; PyTorch's own need not."""
    is_chosen = os.environ.get("UV_TORCH_BACKEND") or os.environ.get(TORCH_VARIABLE) == "index"
    has_gpu = shutil.which("nvidia-smi") is not None
    return [()] if is_chosen or has_gpu or sys.platform != "linux" else [("--torch-backend", "cpu"), ()]


def heavy_part(lock: str) -> str:
    """torch and its CUDA libraries, with the lock's options; empty if it has none of them."""
    lines = lock.splitlines(keepends=True)
    heavy = sorted(filter(_HEAVY.match, lines))
    return "".join([*(line for line in lines if line.startswith("--")), *heavy]) if heavy else ""


def light_part(lock: str) -> str:
    return "".join(line for line in lock.splitlines(keepends=True) if not _HEAVY.match(line))

"""Adds torch and the trainer to a stack's lock, without moving any of the stack's own versions."""

import os
import re
import shutil
import sys
from pathlib import Path

from envaudit.core.errors import StackError
from envaudit.stacks.cache import cached_folder, content_key
from envaudit.stacks.families import IMAGES
from envaudit.stacks.installer import BASE_PYTHON, RESOLVING, uv

TORCH_VARIABLE = "ENVAUDIT_TORCH"
_HEAVY = re.compile(r"(torch|triton|nvidia-[\w-]+|cuda-[\w-]+)==")


def with_torch(lock: str, name: str, target: tuple[str, ...]) -> str:
    preferred, backends = (IMAGES / "training.txt").read_text(), _backends()
    wanted = lock + "".join(f"{line.partition('==')[0]}\n" for line in preferred.splitlines() if line[0] != "#")

    def resolve(folder: Path) -> None:
        (folder / "lock").write_text(preferred)  # uv prefers the versions that its output file holds
        for backend in backends:
            try:
                options = (*RESOLVING, *target, *backend, "--output-file", str(folder / "lock"))
                uv("pip", "compile", *options, "-", stdin=wanted, doing=f"adding torch to {name}")
                return
            except StackError:
                if backend == backends[-1]:
                    raise

    key = content_key(BASE_PYTHON, wanted, preferred, repr((target, backends)))
    resolved = (cached_folder("locks", key, resolve) / "lock").read_text().splitlines()
    # Local code is in the stack's own lines, with its digest.
    added = [line for line in resolved if re.match(r"[\w.-]+==", line) and not _is_in(lock, line)]
    return lock + "".join(f"{line}\n" for line in added)


def _is_in(lock: str, line: str) -> bool:
    return re.search(rf"^{re.escape(line.partition('==')[0])}\s*(==|@)", lock, re.MULTILINE) is not None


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

"""From a stack as it was asked for to its lock: the exact requirements that are installed, torch's among them."""

import os
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from packaging.utils import parse_wheel_filename

from envaudit.core.errors import StackError
from envaudit.core.secrets import without_credentials
from envaudit.core.text import suggestion
from envaudit.stacks.cache import cached_folder, content_key
from envaudit.stacks.copies import checked_out
from envaudit.stacks.installer import QUIET, Spare, name_of, pip, split_origin
from envaudit.stacks.project import Project, project_wheel
from envaudit.stacks.project_locks import read_lock
from envaudit.stacks.pythons import OWN_VERSION, installed_python, minor_of
from envaudit.stacks.resolving import release_time, resolved, resolved_project
from envaudit.stacks.spec import IMAGES, LATEST, LOCK, Family, StackSpec, shipped_families
from envaudit.stacks.textfile import read_text
from envaudit.stacks.uv import BASE_PYTHON

DAYS_AFTER_RELEASE = 2
"""A release's dependencies are those of so many days later, as packages that belong together come out one by one."""
TORCH_VARIABLE = "ENVAUDIT_TORCH"
_MAY_MOVE = ("absl-py", "filelock", "fsspec", "packaging", "setuptools", "typing-extensions")
"""The only packages of a stack that give way to torch's needs. An old one of these would force an old torch."""
_VERSIONED = re.compile(r"[\w.-]+==")
_HEAVY = re.compile(r"(torch|triton|nvidia-[\w-]+|cuda-[\w-]+)==")


def lock_of(spec: StackSpec, target: tuple[str, ...] = ()) -> str:
    """`target` holds uv's options for an interpreter other than ours. The lock may name a private index."""
    if spec.lock is not None:
        return spec.lock
    if spec.added:
        lock = lock_of(replace(spec, added=()), target)
        names = set(map(name_of, lock.splitlines()))
        return lock + _text([line for line in spec.added if name_of(line) not in names])
    if spec.with_torch:
        return with_torch(lock_of(replace(spec, with_torch=False), target), spec.name, target)
    if spec.revision is not None and not (spec.project or spec.requirements_file):
        with checked_out(spec) as checkout:
            return lock_of(checkout.spec, target)
    if spec.project is not None:
        return _project_lock(Project(spec.project), spec, target)
    if spec.family is not None:
        return _text(_family_lines(spec.family, spec, target))
    file = spec.requirements_file
    folder = file.parent if file and spec.revision else Path.cwd()  # where relative paths start
    try:
        return _text(resolved([*spec.requirements, "numpy"], spec.name, target, folder, file))
    except StackError as error:
        raise StackError(f"{error}\n{suggestion(spec.name, shipped_families()).strip()}".strip()) from error


def _family_lines(family: Family, spec: StackSpec, target: tuple[str, ...]) -> list[str]:
    committed = family.release_lock(spec.release) if spec.release else family.folder / LOCK
    if committed.is_file():
        lines = [line.strip() for line in read_text(committed).splitlines()]
        return [line for line in lines if line and not line.startswith("#")]
    requirements = list(family.requirements)
    if spec.release == LATEST:
        requirements = family.requirements_at(None)
        target += ("--refresh",)
    elif spec.release:
        cutoff = release_time(family.lead, spec.release) + timedelta(days=DAYS_AFTER_RELEASE)
        requirements = family.requirements_at(spec.release)
        target += ("--exclude-newer", cutoff.isoformat())
    return resolved([*requirements, "numpy"], spec.name, target, Path.cwd())


def sparing(spec: StackSpec, say: Callable[[str], None]) -> Spare:
    """Whether it can do without a package. A family can, but for its lead: that costs only some of its environments."""

    def spare(name: str, reason: str) -> bool:
        if spec.family is None or name in ("numpy", name_of(spec.family.lead)):
            return False
        say(f"Left out of {spec.name}: {name}, {reason}")
        return True

    return spare


def lock_digest(lock: str) -> str:
    """Labels and results show it, so it must not let a password be guessed."""
    return content_key(without_credentials(lock))


def _project_lock(project: Project, spec: StackSpec, target: tuple[str, ...]) -> str:
    """Its own lock as it is. Without one, or where that is out of date, what its sources resolve to today."""
    own = read_lock(project, spec.extras)
    python = _python_in(target)
    wheel = [project_wheel(project.folder, python).as_uri()] if project.is_package else []
    if own is not None and own.outdated is None:
        lines = [*own.lines(), *wheel]
        if "numpy" not in map(name_of, lines):
            lines += resolved(["numpy"], spec.name, target, project.folder)
        return _text(lines)
    if own is None and not (project.settings or project.root.settings or project.indexes()):
        file = project_wheel(project.folder, python)
        name = f"{parse_wheel_filename(file.name)[0]}{spec.extras} @ " if spec.extras else ""
        return _text(resolved(["numpy", name + file.as_uri()], spec.name, target, Path.cwd()))
    kept, preferred = (own.bound(), own.versions()) if own else ([], [])
    return _text([*resolved_project(project, spec.extras, kept, preferred, spec.name, target), *wheel])


def _python_in(target: tuple[str, ...]) -> str:
    """For building a wheel. One of pure Python fits any, so ours serves where that version is not installed."""
    version = target[target.index("--python-version") + 1] if "--python-version" in target else OWN_VERSION
    return installed_python(minor_of(version)) or BASE_PYTHON


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def with_torch(lock: str, name: str, target: tuple[str, ...]) -> str:
    own = lock.splitlines()
    pinned = [line for line in (IMAGES / "training.txt").read_text().splitlines() if not line.startswith("#")]
    added = [line for line in pinned if name_of(line) not in map(name_of, own)]
    loosened = [name_of(line) if name_of(line) in _MAY_MOVE else line for line in own]
    # Our versions if they fit; else the newest that leave the whole stack as it is.
    choices = ([*loosened, *added], [*own, *map(name_of, added)])
    attempts = [(backend, wanted) for wanted in choices for backend in _backends()]
    # An address may hold a password, so it is kept out of the cached lock.
    left_out = [word for line in own if " @ " in line for word in ("--no-emit-package", name_of(line))]

    def resolve(folder: Path) -> None:
        # uv prefers the versions that its output file holds.
        versions = [split_origin(line)[0] for line in (*own, *added) if _VERSIONED.match(line)]
        (folder / "lock").write_text(_text(versions))
        for number, (backend, wanted) in enumerate(attempts, 1):
            try:
                options = (*QUIET, *target, *backend, "--output-file", str(folder / "lock"))
                pip("compile", *options, *left_out, lines=wanted, doing=f"adding torch to {name}")
                return
            except StackError:
                if number == len(attempts):
                    raise

    folder = cached_folder("locks", content_key(BASE_PYTHON, repr((target, attempts))), resolve)
    kept = {split_origin(line)[0].partition(";")[0].strip(): split_origin(line)[1] or "" for line in own}
    versions = filter(_VERSIONED.match, (folder / "lock").read_text().splitlines())
    chosen = [f"{line}{kept.get(line, '')}" for line in versions]
    # Options and local code keep the stack's own lines, which carry their digests.
    return _text([line for line in own if not _VERSIONED.match(line)] + chosen)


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

"""From a stack as it was asked for to its lock: the exact requirements that are installed."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from envaudit.core.errors import StackError
from envaudit.core.secrets import without_credentials
from envaudit.core.text import suggestion
from envaudit.stacks.cache import content_key
from envaudit.stacks.families import LOCK, Family, shipped_families
from envaudit.stacks.origins import name_of
from envaudit.stacks.project_locks import read_lock
from envaudit.stacks.pyproject import Project
from envaudit.stacks.resolving import release_time, resolved, resolved_project
from envaudit.stacks.revisions import checked_out
from envaudit.stacks.spec import LATEST, StackSpec
from envaudit.stacks.textfile import read_text
from envaudit.stacks.torch import with_torch
from envaudit.stacks.wheels import project_requirement, project_wheel

DAYS_AFTER_RELEASE = 2
"""A release's dependencies are those of so many days later, as packages that belong together come out one by one."""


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


def lock_digest(lock: str) -> str:
    """Labels and results show it, so it must not let a password be guessed."""
    return content_key(without_credentials(lock))


def _project_lock(project: Project, spec: StackSpec, target: tuple[str, ...]) -> str:
    """Its own lock as it is. Without one, or where that is out of date, what its sources resolve to today."""
    own = read_lock(project, spec.extras)
    wheel = [project_wheel(project.folder).as_uri()] if project.is_package else []
    if own is not None and own.outdated is None:
        lines = [*own.lines(), *wheel]
        if "numpy" not in map(name_of, lines):
            lines += resolved(["numpy"], spec.name, target, project.folder)
        return _text(lines)
    if own is None and not (project.settings or project.root.settings or project.indexes()):
        requirements = ["numpy", project_requirement(project.folder, spec.extras)]
        return _text(resolved(requirements, spec.name, target, Path.cwd()))
    kept, preferred = (own.bound(), own.versions()) if own else ([], [])
    return _text([*resolved_project(project, spec.extras, kept, preferred, spec.name, target), *wheel])


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)

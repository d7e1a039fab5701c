"""From a stack as it was asked for to its lock: the exact requirements that are installed."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from envaudit.core.errors import StackError
from envaudit.core.secrets import without_credentials
from envaudit.core.text import suggestion
from envaudit.stacks.cache import content_key
from envaudit.stacks.families import LOCK, shipped_families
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
    family, release = spec.family, spec.release
    if spec.lock is not None:
        return spec.lock
    if spec.added:
        lock = lock_of(replace(spec, added=()), target)
        return lock + "".join(f"{line}\n" for line in spec.added if f"\n{line.partition('=')[0]}==" not in f"\n{lock}")
    if spec.with_torch:
        return with_torch(lock_of(replace(spec, with_torch=False), target), spec.name, target)
    if spec.revision is not None and not (spec.project or spec.requirements_file):
        with checked_out(spec) as checkout:
            return lock_of(checkout.spec, target)
    if spec.project is not None:
        return _project_lock(Project(spec.project), spec, target)
    committed = family and (family.release_lock(release) if release else family.folder / LOCK)
    if committed and committed.is_file():
        lines = [line.strip() for line in read_text(committed).splitlines()]
        return "".join(f"{line}\n" for line in lines if line and not line.startswith("#"))
    requirements = [*(family.requirements if family else spec.requirements), "numpy"]
    if family and release == LATEST:
        requirements, target = [*family.requirements_at(None), "numpy"], (*target, "--refresh")
    elif family and release:
        cutoff = release_time(family.lead, release) + timedelta(days=DAYS_AFTER_RELEASE)
        requirements, target = (
            [*family.requirements_at(release), "numpy"],
            (*target, "--exclude-newer", cutoff.isoformat()),
        )
    file = spec.requirements_file
    folder = file.parent if file and spec.revision else Path.cwd()  # where relative paths start
    try:
        return _text(resolved(requirements, spec.name, target, folder, file))
    except StackError as error:
        raise StackError(
            f"{error}\n{'' if family else suggestion(spec.name, shipped_families()).strip()}".strip()
        ) from error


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
        return _text(
            resolved(["numpy", project_requirement(project.folder, spec.extras)], spec.name, target, Path.cwd())
        )
    kept, preferred = (own.bound(), own.versions()) if own else ([], [])
    return _text([*resolved_project(project, spec.extras, kept, preferred, spec.name, target), *wheel])


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)

"""From a stack as it was asked for to its lock: the exact requirements that are installed."""

import re
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote

from envaudit.core.errors import StackError
from envaudit.core.text import suggestion
from envaudit.stacks.cache import content_key
from envaudit.stacks.families import LOCK, shipped_families
from envaudit.stacks.installer import RESOLVING, uv
from envaudit.stacks.projects import project_requirement, project_wheel
from envaudit.stacks.releases import release_time
from envaudit.stacks.revisions import checked_out
from envaudit.stacks.spec import LATEST, StackSpec
from envaudit.stacks.textfile import read_text
from envaudit.stacks.torch import with_torch

_LOCAL = re.compile(r"(?:-e )?(?:[\w.-]+ @ )?(?:file://)?(?P<path>[./][^;]*?)\s*(?:;.*)?")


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
    if spec.revision is not None and not (spec.requirements or spec.requirements_file):
        with checked_out(spec) as checkout:
            return lock_of(checkout.spec, target)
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
    if spec.project is not None:
        requirements.append(project_requirement(spec.project, spec.extras))
    files = [spec.requirements_file] if spec.requirements_file else []
    stdin = "\n".join(requirements)
    folder = files[0].parent if files and spec.revision else Path.cwd()  # where relative paths start
    try:
        lock = uv(
            "pip",
            "compile",
            *RESOLVING,
            *target,
            "-",
            *files,
            stdin=stdin,
            folder=folder,
            doing=f"resolving {spec.name}",
        )
    except StackError as error:
        raise StackError(
            f"{error}\n{'' if family else suggestion(spec.name, shipped_families()).strip()}".strip()
        ) from error
    lines = [line for line in lock.splitlines() if line.strip()]
    if re.search(r"^\s*--no-index\b", read_text(files[0]) if files else stdin, re.MULTILINE):  # uv does not pass it on
        lines.insert(0, "--no-index")
    return "".join(f"{_pinned(_anchored(line, files), folder)}\n" for line in lines)


def _anchored(line: str, files: list[Path]) -> str:
    """A folder of wheels is named from the requirements file's place, or else from the working directory."""
    option, _, place = line.partition(" ")
    if option != "--find-links" or "://" in place:
        return line
    folders = [file.parent / place for file in files if (file.parent / place).exists()]
    return f"{option} {(folders[0] if folders else Path(place)).absolute().as_uri()}"


def _pinned(line: str, folder: Path) -> str:
    """Local code can change under the same path, so its content becomes part of the lock."""
    match = _LOCAL.fullmatch(line)
    if match is None:
        return line
    path = folder / unquote(match["path"])
    if path.is_dir():
        return project_wheel(path).as_uri()
    return f"{path.as_uri()}  # {content_key(path.read_bytes())}"

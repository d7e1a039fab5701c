"""Refuses to hold the user's code against itself, where it hides copies that differ between two stacks."""

import os
from collections.abc import Sequence
from pathlib import Path

from envaudit.core.errors import StackError
from envaudit.core.sources import file_digests, hold_other_code
from envaudit.core.target import module_of_file
from envaudit.runs.session import Session, Subject, facts_about
from envaudit.runs.settings import Settings
from envaudit.stacks.imports import module_files, reached_files
from envaudit.stacks.runtime import Stack
from envaudit.worker.jobs.contents import OriginsJob

Side = tuple[Session[Settings], Sequence[Subject]]
"""Subjects of one stack, and their session."""
_Copy = dict[str, str]


def require_own_code(old: Side, new: Side) -> None:
    """A factory that neither stack has a copy of may be shared; so may code of which both have the same."""
    if not (old[1] and new[1]):
        return
    shared = _users_code(old) & _users_code(new)
    if not shared:
        return
    hidden = [_hidden_copies(side, sorted(shared)) for side in (old, new)]
    for place in sorted(hidden[0].keys() & hidden[1].keys()):
        before, after = hidden[0][place], hidden[1][place]
        if before is None and after is None:
            continue
        if hold_other_code(before or file_digests(place), after or file_digests(place)):
            names = " and ".join(subjects[0].stack.spec.name for _, subjects in (old, new))
            raise StackError(
                f"{names} would both import the same {os.path.relpath(place)} from your folder, in place of their own "
                "copies, which differ. Name the environment by its module, as in my_pkg.maze:Maze, and run envaudit "
                "from a folder that holds no copy of it"
            )


def _users_code(side: Side) -> set[Path]:
    """The top-level modules and packages in the workspace that the subjects may import."""
    session, subjects = side
    workspace = subjects[0].stack.workspace
    folders = [*workspace.paths, workspace.folder, *workspace.behind]
    named = session.files.named
    start = [workspace.place(named[subject.target.id]) for subject in subjects if subject.target.id in named]
    modules = {name for subject in subjects for name in (subject.target.module, *subject.target.imports)}
    start += [file for module in sorted(modules) for file in module_files(module, folders)]
    places = set()
    for file in reached_files(start, folders, lambda _: True):
        folder, module = module_of_file(str(file))
        top, dot, _ = module.partition(".")
        places.add(Path(folder, top if dot else file.name).resolve())
    return places


def _hidden_copies(side: Side, places: list[Path]) -> dict[Path, _Copy | None]:
    """Of the places that the stack really imports from, each with the stack's own copy if it has one."""
    session, subjects = side
    stack = subjects[0].stack
    found = session.call(_installed_copies, stack, list(subjects), places)
    return {
        places[position]: installed or _copy_in_project(stack.spec.project, places[position])
        for position, installed in found.items()
    }


def _installed_copies(
    session: Session[Settings], stack: Stack, subjects: list[Subject], places: list[Path]
) -> dict[int, _Copy | None]:
    files = tuple(subject.target for subject in subjects if subject.target.folder)
    facts = facts_about(stack, session.ask(stack, OriginsJob(tuple(place.stem for place in places), files)))
    ours = {str(stack.path_of(folder)): folder.resolve() for folder in stack.workspace.folders}
    copies = {}
    for position, place in enumerate(places):
        origin = facts.by_module[place.stem]
        # A folder without an __init__.py is part of a package that has no one place.
        folder = ours.get(origin.folder) if origin.folder else place.parent
        if folder is not None and (folder / place.name).resolve() == place:
            copies[position] = origin.installed
    return copies


def _copy_in_project(project: Path | None, place: Path) -> _Copy | None:
    """One that its wheel leaves out. It lies below the project as the place does below some folder."""
    if project is None or place.is_relative_to(project.resolve()):
        return None
    for folder in reversed(place.parents):
        copy = project / place.relative_to(folder)
        if copy.exists():
            return file_digests(copy)
    return None

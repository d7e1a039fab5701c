"""Checks the code in a session's stacks: that it is what an earlier result found, and that it is their own."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from envaudit.core.errors import StackError
from envaudit.core.files import file_digests, hold_other_code
from envaudit.core.target import module_of_file
from envaudit.core.threads import together
from envaudit.runs.conditions.inputs import Code, Input, Inputs, shown, stored_name
from envaudit.runs.conditions.tracker import host_path
from envaudit.runs.session import Session, Subject, facts_about
from envaudit.runs.settings import Settings
from envaudit.stacks.cache import content_key
from envaudit.stacks.imports import module_files, reached_files
from envaudit.stacks.project import source_files
from envaudit.stacks.runtime import Stack
from envaudit.stacks.spec import StackSpec
from envaudit.worker.jobs.contents import ContentsJob, OriginsJob

_COMPILED = (".c", ".cc", ".cpp", ".cu", ".cxx", ".h", ".hpp", ".pxd", ".pyx", ".rs")
Side = tuple[Session[Settings], Sequence[Subject]]
"""Subjects of one stack, and their session."""
_Copy = dict[str, str]


def installed_code(session: Session[Settings], stacks: Sequence[Stack], suffix: str | None = None) -> Code:
    """What the stacks hold. Each name ends with the stack's, or else with `suffix`."""
    code = Code()
    found = together([partial(session.call, _contents, stack) for stack in stacks])
    for stack, (sources, builds, folders) in zip(stacks, found, strict=True):
        builds = {**builds, "the import path": content_key(*map(stored_name, folders))}
        ending = f" in {stack.spec.name}" if suffix is None else suffix
        installed, built = ({name + ending: digest for name, digest in part.items()} for part in (sources, builds))
        code = code.joined(Code(installed=installed, builds=built))
    return code


def _contents(session: Session[Settings], stack: Stack) -> tuple[dict[str, str], dict[str, str], list[Path]]:
    facts = facts_about(stack, session.look_up(stack, ContentsJob(is_editable=stack.identity is None)))
    workspace = stack.workspace
    own = {workspace.folder, *workspace.paths}
    further = []
    if stack.identity is None:  # a built stack has none; those of a cached reply are past
        further = [path for name in facts.path if (path := host_path(stack, name)) and path not in own]
    session.tracker.cover(further)
    folders = [*session.workspace.paths, *further]
    return facts.sources, facts.builds, list(map(session.tracker.original, folders))


def changes(session: Session[Settings], earlier: Code, installed: Code) -> list[str]:
    """The names of all that is no longer as an earlier result found it."""
    inputs, unplaced = earlier.inputs()
    edited = map(shown, session.call(_changed, inputs))
    lost = [f"{name}, which this machine's cache cannot place," for name in unplaced]
    return [*edited, *earlier.reinstalled(installed), *lost]


def _changed(session: Session[Settings], inputs: Inputs) -> list[Input]:
    return session.tracker.changed(inputs)


def placeable(earlier: Code) -> Code:
    """For a result of version 0.1.0, which named files whether or not they were used, and did not note their places."""
    unplaced = earlier.inputs()[1]
    return replace(earlier, files={name: state for name, state in earlier.files.items() if name not in unplaced})


def stack_terms(stacks: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """What described stacks are made of, by names that a message can use."""
    return {f"{name} in {stack['name']}": value for stack in stacks for name, value in terms_of_stack(stack).items()}


def terms_of_stack(stack: Mapping[str, Any]) -> dict[str, Any]:
    return {"runtime": stack["runtime"], "Python": stack["python"], "commit": stack.get("commit"), **stack["packages"]}


def shard_digest(options: Settings, specs: Iterable[StackSpec]) -> str:
    """Of how code is run, and of the sources that each machine compiles in its own way."""
    limits = repr([options.imports, float(options.budget), float(options.timeout), options.memory_mb])
    return content_key(limits, *(project_digest(spec, _COMPILED) for spec in specs))


def project_digest(spec: StackSpec, suffixes: tuple[str, ...]) -> str:
    files = [spec.project / name for name in source_files(spec.project)] if spec.project else []
    return content_key(*(file.read_bytes() for file in files if file.suffix in suffixes))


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
    return {places[index]: copy or _copy_in_project(stack.spec.project, places[index]) for index, copy in found.items()}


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

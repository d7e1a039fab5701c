"""What a session's results rest on, and whether those of an earlier one still hold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from envaudit.core.threads import together
from envaudit.runs.conditions.code import Code, shown, stored_name
from envaudit.runs.conditions.inputs import Input, Inputs
from envaudit.runs.conditions.tracker import host_path
from envaudit.runs.session import Session, facts_about
from envaudit.runs.settings import Settings
from envaudit.stacks.cache import content_key
from envaudit.stacks.runtime import Stack
from envaudit.stacks.spec import StackSpec
from envaudit.stacks.wheels import source_files
from envaudit.worker.jobs.contents import ContentsJob

_COMPILED = (".c", ".cc", ".cpp", ".cu", ".cxx", ".h", ".hpp", ".pxd", ".pyx", ".rs")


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

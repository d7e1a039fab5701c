"""What a stack is made of, and which targets it has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from envaudit.core.jobs import Reply
from envaudit.core.target import Target
from envaudit.runs.session import Session, facts_about
from envaudit.runs.settings import Settings
from envaudit.runs.userfiles import path_in
from envaudit.stacks.project_locks import lock_notes
from envaudit.stacks.pyproject import Project
from envaudit.stacks.runtime import Stack
from envaudit.worker.jobs.listing import Listed, ListJob

_notes: WeakKeyDictionary[Stack, list[str]] = WeakKeyDictionary()
"""A stack may be listed several times, and its notes are said once."""


@dataclass(frozen=True)
class Listing:
    stack: Stack
    python: str
    packages: dict[str, str]
    everything: list[Target]
    found: dict[str, list[Target]]
    known: list[str]
    own_ids: list[str]
    """The ids of a family's own environments, in all their versions."""
    problems: list[str]
    notes: Sequence[str] = ()
    """Where the stack is not what a lock of its project says."""

    def describe(self) -> dict[str, Any]:
        stack = self.stack
        about: dict[str, Any] = {"name": stack.spec.name}
        if stack.spec.revision:
            about["commit"] = stack.spec.revision.commit
        about.update(runtime=stack.runtime, image_id=stack.image_id, python=self.python, packages=self.packages)
        if self.notes:
            about["notes"] = list(self.notes)
        return about


def list_targets(session: Session[Settings], stack: Stack, targets: Sequence[str], tolerant: bool = False) -> Listing:
    """With `tolerant`, a module of the user's that cannot be imported is one of the problems, and no error."""
    facts = facts_about(stack, session.call(_ask, stack, list(targets), tolerant))
    session.packages[stack] = {**facts.packages, "python": facts.python}
    if stack not in _notes:
        spec = stack.spec
        _notes[stack] = lock_notes(Project(spec.project), spec.extras) if spec.project else []
        for note in _notes[stack]:
            session.say(f"Note on {spec.name}: {note}")
    about = (facts.known, facts.own_ids, facts.problems, _notes[stack])
    return Listing(stack, facts.python, facts.packages, facts.everything, facts.found, *about)


def _ask(session: Session[Settings], stack: Stack, targets: list[str], tolerant: bool) -> Reply[Listed]:
    files = {name: path_in(stack, path) for name, path in session.files.named.items()}
    job = ListJob(tuple(targets), files, session.options.imports, is_tolerant=tolerant)
    if family := stack.spec.family:
        job = replace(job, modules=family.modules, groups=family.groups)
    return session.look_up(stack, job)

"""Chooses what each subject's parents import ahead of their forks."""

from dataclasses import replace
from functools import partial

from envaudit.core.threads import together
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.stacks.runtime import Stack
from envaudit.worker.apis import APIS, likely_api
from envaudit.worker.jobs.vet import VetJob

_Group = tuple[Stack, str, str | None]


def warmed(session: Session[Settings], subjects: list[Subject]) -> list[Subject]:
    """Targets share parents only within one top-level package, so one package's imports never reach another's."""
    groups: dict[_Group, dict[str, None]] = {}
    for subject in subjects:
        groups.setdefault(_group(subject), {}).update(dict.fromkeys(_modules(subject)))
    vetted = together([partial(session.call, _vetted, group[0], list(modules)) for group, modules in groups.items()])
    preloads = dict(zip(groups, vetted, strict=True))
    return [replace(subject, preload=preloads[_group(subject)]) for subject in subjects]


def cold(subject: Subject) -> Subject:
    """For a phase that must see the environment's own import."""
    shared = ("numpy", *(adapter.library for adapter in APIS if adapter.library in adapter.warm_imports))
    return replace(subject, preload=tuple(name for name in subject.preload if name in shared))


def _group(subject: Subject) -> _Group:
    target = subject.target
    # A factory in a file is never preloaded, so all of them can share parents.
    return subject.stack, "" if target.folder else target.package, target.folder and "files"


def _modules(subject: Subject) -> list[str]:
    target = subject.target
    own = [] if target.folder else [*target.imports, target.module]
    return [*likely_api(target).warm_imports, *own]


def _vetted(session: Session[Settings], stack: Stack, modules: list[str]) -> tuple[str, ...]:
    while modules:
        reply = session.look_up(stack, VetJob(tuple(modules)))
        if reply.facts.failed is not None:
            return ("numpy", *(name for name in modules if name not in reply.facts.failed))
        unfit = reply.facts.importing
        if unfit is None:
            break
        # A hang costs a whole timeout, and the cause is often in a package that the later modules import too.
        modules = modules[: modules.index(unfit)] if reply.failure else [name for name in modules if name != unfit]
    return ("numpy",)

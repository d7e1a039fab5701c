"""Lists a stack's environments, or finds the ones that the user named; and says what the stack is made of."""

from __future__ import annotations

import fnmatch
import importlib.machinery
import importlib.util
import os
import platform
import re
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from importlib import metadata

from envaudit.core.jobs import Status
from envaudit.core.target import (
    FACTORY,
    Target,
    factory_file,
    is_glob,
    is_module_name,
    module_of_file,
    split_version,
    without_version,
)
from envaudit.worker.apis.farama import group_of
from envaudit.worker.failures import Unusable, describe
from envaudit.worker.job import Job, Phase
from envaudit.worker.registry import FailedImport, Registry, library_of


@dataclass(frozen=True)
class Listed:
    python: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    everything: list[Target] = field(default_factory=list)
    """Empty where targets were named."""
    found: dict[str, list[Target]] = field(default_factory=dict)
    """What each of those names matches."""
    known: list[str] = field(default_factory=list)
    own_ids: list[str] = field(default_factory=list)
    """The ids of a family's own environments, in all their versions."""
    problems: list[FailedImport] = field(default_factory=list)


@dataclass(frozen=True)
class ListJob(Job[Listed]):
    spellings: tuple[str, ...]
    files: dict[str, str]
    """The file of each spelling that names one."""
    imports: tuple[str, ...]
    modules: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    is_tolerant: bool = False
    """A module of the user's that cannot be imported is one of the problems, and no error."""
    of_project: tuple[str, ...] = ()
    """The top-level modules of the stack's project."""
    required: tuple[str, ...] = ()
    """The packages that the stack was asked for, spelled as modules."""
    seed_with: str = ""
    actions: tuple[str, ...] = ()

    def run(self, phase: Phase[Listed]) -> None:
        phase.report(Listed(platform.python_version(), _versions()))
        started = time.process_time()
        registry = Registry()
        of_ids = [spelling for spelling in self.spellings if ":" not in spelling or _registered_by(spelling)]
        if of_ids or not self.spellings:
            registry.load_installed(self.modules)
            registry.load_libraries({spelling.partition("/")[0] for spelling in of_ids} | self._libraries)
            if not self.spellings or not all(_is_registered(spelling, registry) for spelling in self.spellings):
                registry.load_each(self.of_project)
        installed = dict(registry.targets)
        for module in (*self.imports, *filter(None, map(_registered_by, self.spellings))):
            try:
                registry.load(module)
            except BaseException as error:
                registry.problems.append(FailedImport(module, type(error).__name__, describe(error)))
                if not self.is_tolerant:
                    raise Unusable(registry.problems[-1]) from error
        found = {without_version(spelling) for spelling in of_ids if self._find(spelling, registry)}
        if not self.modules and not found.issuperset(map(without_version, of_ids)):
            registry.load_libraries()
        imported = [target for name, target in registry.targets.items() if installed.get(name) is not target]
        everything = _latest(filter(self._is_wanted, [*imported, *self._own(_latest(installed.values()))]))
        listed = Listed(
            everything=[] if self.spellings else self._with_imports(everything),
            found={spelling: self._with_imports(self._find(spelling, registry)) for spelling in self.spellings},
            known=list(registry.targets),
            own_ids=[target.id for target in self._own(list(installed.values())) if self._is_wanted(target)],
            problems=registry.problems,
        )
        phase.report(listed)
        phase.journal.report_status(Status(import_cpu_seconds=time.process_time() - started))

    def is_whole(self, facts: Listed) -> bool:
        return all(facts.found.values()) and not facts.problems

    def _with_imports(self, targets: list[Target]) -> list[Target]:
        """And with how the user has them played."""
        played = [replace(target, seed_with=self.seed_with, actions=self.actions) for target in targets]
        return [replace(target, imports=tuple(dict.fromkeys((*target.imports, *self.imports)))) for target in played]

    @property
    def _libraries(self) -> set[str]:
        return {name.partition(".")[0] for name in (*self.imports, *self.modules, *self.required, *self.of_project)}

    def _is_wanted(self, target: Target) -> bool:
        """A stack that only depends on Gym or OpenSpiel is not about their environments."""
        return library_of(target) != target.package or target.package in self._libraries

    def _find(self, spelling: str, registry: Registry) -> list[Target]:
        modules = filter(None, [_registered_by(spelling)]) if ":" in spelling else self.imports
        return _find(spelling, registry, self.files, {module.partition(".")[0] for module in modules})

    def _own(self, targets: list[Target]) -> list[Target]:
        """A family or a project lists its own environments, not those of what it depends on."""
        if self.of_project:
            own = set(self.of_project)
            return [one for one in targets if own & {name.partition(".")[0] for name in (one.module, *one.imports)}]
        targets = [target for target in targets if not self.modules or target.package in self.modules]
        if not self.groups:
            return targets
        return [target for group in self.groups for target in targets if target.group == group]


@dataclass(frozen=True)
class Versions:
    packages: dict[str, str] = field(default_factory=dict)
    """Python is among them."""


class VersionsJob(Job[Versions]):
    def run(self, phase: Phase[Versions]) -> None:
        phase.report(Versions({**_versions(), "python": platform.python_version()}))


def _versions() -> dict[str, str]:
    found: dict[str, str] = {}
    for distribution in metadata.distributions():
        about = distribution.metadata
        if about and "Name" in about:
            found.setdefault(re.sub(r"[-_.]+", "-", about["Name"]).lower(), about["Version"] or "")
    return dict(sorted(found.items()))


def _latest(targets: Iterable[Target]) -> list[Target]:
    newest: dict[tuple[str, str | None], Target] = {}
    for target in targets:
        name, version = split_version(target.id)
        key = (name, library_of(target))
        if key not in newest or version > split_version(newest[key].id)[1]:
            newest[key] = target
    return list(newest.values())


def _registered_by(spelling: str) -> str | None:
    """The module of Gymnasium's own `module:Name-v0` spelling."""
    module, colon, name = spelling.partition(":")
    return module if colon and not factory_file(spelling) and name and not is_module_name(name) else None


def _is_registered(spelling: str, registry: Registry) -> bool:
    """Or needs no registry. Any other name may be one that a project's own modules register."""
    return ":" in spelling or spelling in registry.targets


def _find(spelling: str, registry: Registry, files: dict[str, str], preferred: set[str]) -> list[Target]:
    known = registry.targets
    source, colon, name = spelling.rpartition(":")
    if spelling in files:
        if not os.path.isfile(files[spelling]):  # not at this commit
            return []
        folder, module = module_of_file(files[spelling])
        return [Target(spelling, FACTORY, name, module, module.partition(".")[0], folder=folder)]
    if is_glob(spelling):
        matching = [target for target in known.values() if fnmatch.fnmatchcase(target.id, spelling)]
        # A pattern reaches into a library's namespace only by naming it.
        return _latest(target for target in matching if library_of(target) in (None, spelling.partition("/")[0]))
    if not colon or _registered_by(spelling):
        if (match := registry.named(name, preferred)) is not None:
            return [replace(match, id=spelling)]
        if colon:
            return []
        source, name = spelling, "env"
    if is_module_name(source) and _module_exists(source):
        return [Target(spelling, FACTORY, name, source, group_of(source))]
    return []


def _module_exists(name: str) -> bool:
    """Looks without importing: whatever an import does belongs in the target's own result."""
    top, *rest = name.split(".")
    if name in sys.modules:
        return True
    spec = importlib.util.find_spec(top)
    for part in rest:
        folders = spec and spec.submodule_search_locations
        spec = importlib.machinery.PathFinder.find_spec(part, list(folders)) if folders else None
    return spec is not None

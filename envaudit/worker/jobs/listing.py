"""Lists a stack's environments, or finds the ones that the user named; and says what the stack is made of."""

from __future__ import annotations

import fnmatch
import importlib.machinery
import importlib.util
import os
import platform
import sys
import time
from dataclasses import asdict, replace
from typing import Any

from envaudit.core.jobs import Job
from envaudit.core.target import Maker, Target, factory_file, is_glob, is_module_name, module_of_file
from envaudit.worker import packages
from envaudit.worker.failures import Unusable, describe
from envaudit.worker.process.journal import Journal
from envaudit.worker.registry import Registry, group_of, latest


def run(job: Job, body: bytes, journal: Journal) -> None:
    arguments = job.arguments
    journal.report(python=platform.python_version(), packages=packages.versions())
    if importlib.util.find_spec("numpy") is None:
        raise Unusable("numpy is not installed there")
    started = time.process_time()
    spellings, imports = arguments["targets"], arguments["imports"]
    registry = Registry()
    if not spellings or any(":" not in spelling or _registered_by(spelling) for spelling in spellings):
        registry.load_installed(arguments["modules"])
    installed = dict(registry.targets)
    for module in (*imports, *filter(None, map(_registered_by, spellings))):
        try:
            registry.load(module)
        except BaseException as error:
            registry.problems.append(f"{module} cannot be imported: {describe(error)}")
            if not arguments.get("tolerant"):
                raise Unusable(registry.problems[-1]) from error
    imported = [target for name, target in registry.targets.items() if installed.get(name) is not target]
    everything = latest([*imported, *_own(latest(installed.values()), arguments)])

    def listed(targets: list[Target]) -> list[dict[str, Any]]:
        return [asdict(replace(t, imports=tuple(dict.fromkeys((*t.imports, *imports))))) for t in targets]

    journal.report(
        everything=[] if spellings else listed(everything),
        found={spelling: listed(_find(spelling, registry, arguments["files"])) for spelling in spellings},
        known=list(registry.targets),
        own_ids=[target.id for target in _own(list(installed.values()), arguments)],
        problems=registry.problems,
        import_cpu_seconds=time.process_time() - started,
    )


def _own(targets: list[Target], arguments: dict[str, Any]) -> list[Target]:
    """A family lists the environments of its own modules and groups, not those of what it depends on."""
    modules, groups = arguments["modules"], arguments["groups"]
    targets = [target for target in targets if not modules or target.package in modules]
    return [target for group in groups for target in targets if target.group == group] if groups else targets


def _registered_by(spelling: str) -> str | None:
    """The module of Gymnasium's own `module:Name-v0` spelling."""
    module, colon, name = spelling.partition(":")
    return module if colon and not factory_file(spelling) and name and not is_module_name(name) else None


def _find(spelling: str, registry: Registry, files: dict[str, str]) -> list[Target]:
    known = registry.targets
    source, colon, name = spelling.rpartition(":")
    if spelling in files:
        if not os.path.isfile(files[spelling]):  # not at this commit
            return []
        folder, module = module_of_file(files[spelling])
        return [Target(spelling, Maker.FACTORY, name, module, module.partition(".")[0], folder=folder)]
    if is_glob(spelling):
        return latest(target for target in known.values() if fnmatch.fnmatchcase(target.id, spelling))
    if not colon or _registered_by(spelling):
        # PettingZoo's registry spells `chess_v6` as `chess-v6`.
        match = known.get(name) or next((t for t in known.values() if t.name == name and t.name != "env"), None)
        if match is not None:
            return [replace(match, id=spelling)]
        if colon:
            return []
        source, name = spelling, "env"
    if is_module_name(source) and _module_exists(source):
        return [Target(spelling, Maker.FACTORY, name, source, group_of(source))]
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

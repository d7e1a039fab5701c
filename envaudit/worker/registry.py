"""The environments that are registered in a stack, with any API."""

from __future__ import annotations

import importlib
import importlib.util
import pkgutil
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

from envaudit.core.target import Target, without_version
from envaudit.worker.apis import APIS, api_named
from envaudit.worker.failures import describe


@dataclass(frozen=True)
class FailedImport:
    module: str
    error_type: str
    message: str

    def __str__(self) -> str:
        return f"{self.module} cannot be imported: {self.message}"


class Registry:
    def __init__(self) -> None:
        self.targets: dict[str, Target] = {}
        self.problems: list[FailedImport] = []
        self._entries: dict[str, Any] = {}

    def load(self, module: str) -> None:
        """Imports a module, and credits it with what is newly registered."""
        importlib.import_module(module)
        self._credit(module)

    def _credit(self, module: str, function: str = "") -> None:
        for adapter in APIS:
            for env_id, entry in adapter.registered():
                earlier = self.targets.get(env_id)
                if earlier is None or (earlier.maker == adapter.api and self._entries[env_id] is not entry):
                    self._entries[env_id] = entry
                    self.targets[env_id] = replace(adapter.target_of(env_id, entry, module), registered_by=function)
            self.targets.update((target.id, target) for target in adapter.unregistered(module))

    def load_installed(self, more: Iterable[str]) -> None:
        """All but the libraries with a namespace of their own, some of which take seconds to import."""
        known = [module for adapter in APIS if not adapter.has_own_namespace for module in adapter.registering_modules]
        plugins = _plugins()
        self.load_each(dict.fromkeys((*known, *more, *(plugin.partition(":")[0] for plugin in plugins))))
        for plugin in plugins:
            self._call_plugin(plugin)

    def load_libraries(self, libraries: Collection[str] | None = None) -> None:
        """Those others, or some of them."""
        chosen = (adapter for adapter in APIS if libraries is None or adapter.library in libraries)
        self.load_each(
            module for adapter in chosen if adapter.has_own_namespace for module in adapter.registering_modules
        )

    def load_each(self, modules: Iterable[str]) -> None:
        for module in modules:
            if not self._has_failed(module) and importlib.util.find_spec(module.partition(".")[0]) is not None:
                try:
                    self.load(module)
                except (Exception, SystemExit) as error:
                    self.problems.append(FailedImport(module, type(error).__name__, describe(error)))

    def _has_failed(self, module: str) -> bool:
        return any(problem.module == module for problem in self.problems)

    def _call_plugin(self, plugin: str) -> None:
        """An entry point may name a function, which Gymnasium called before 1.0. Many register on import as well."""
        module, _, function = plugin.partition(":")
        package = module.partition(".")[0]
        if (
            function
            and not self._has_failed(module)
            and all(target.package != package for target in self.targets.values())
        ):
            try:
                pkgutil.resolve_name(plugin)()
            except (Exception, SystemExit) as error:
                self.problems.append(FailedImport(module, type(error).__name__, describe(error)))
            self._credit(module, plugin)

    def named(self, name: str, preferred: Collection[str]) -> Target | None:
        """Several libraries have a `CartPole-v1`. That of a `preferred` package is meant, else the one with that id.

        A registry may also spell an id in its own way, as PettingZoo's has `chess-v6` for `chess_v6`.
        """
        alike = [target for target in self.targets.values() if target.name == name != "env"]
        for target in alike:
            if library_of(target) is not None and {library_of(target), target.package} & set(preferred):
                return target
        if name in self.targets:
            return self.targets[name]
        # A version that Gymnasium has dropped is gone, though Gym or EnvPool may still have it.
        stems = {without_version(target.id) for target in self.targets.values() if library_of(target) is None}
        return next((one for one in alike if library_of(one) is None or without_version(name) not in stems), None)


def library_of(target: Target) -> str | None:
    """The one in whose namespace its id is."""
    adapter = api_named(target.maker)
    return adapter.library if adapter.has_own_namespace and adapter.library else None


def _plugins() -> list[str]:
    groups = tuple(adapter.plugin_group for adapter in APIS if adapter.plugin_group)
    points = (point for distribution in metadata.distributions() for point in distribution.entry_points)
    return [point.value.partition("[")[0].replace(" ", "") for point in points if point.group.startswith(groups)]

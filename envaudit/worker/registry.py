"""The environments that are registered in this stack, with Gymnasium or PettingZoo."""

from __future__ import annotations

import importlib
import importlib.util
import os
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from typing import Any

from envaudit.core.target import Maker, Target, split_version
from envaudit.worker.failures import describe

FARAMA_MODULES = (
    *("gymnasium", "pettingzoo", "gymnasium_robotics", "minigrid", "ale_py", "mpe2", "highway_env"),
    *("miniworld", "miniwob", "mo_gymnasium", "metaworld", "vizdoom.gymnasium_wrapper"),
)
"""Packages that register their environments when they are imported."""
_OLD_PETTINGZOO_GROUPS = ("classic", "butterfly", "sisl", "mpe", "atari")


class Registry:
    def __init__(self) -> None:
        self.targets: dict[str, Target] = {}
        self.problems: list[str] = []
        self._specs: dict[str, Any] = {}

    def load(self, module: str) -> None:
        """Imports a module, and credits it with what is newly registered."""
        importlib.import_module(module)
        for maker, spec in _registered():
            env_id = spec.id if maker is Maker.GYMNASIUM else re.sub(r"-v(?=\d+$)", "_v", spec.id)
            earlier = self.targets.get(env_id)
            if earlier is None or (earlier.maker is maker and self._specs[env_id] is not spec):
                self._specs[env_id] = spec
                self.targets[env_id] = _target(env_id, maker, spec, module)
        if module == "pettingzoo" and not hasattr(sys.modules[module], "aec_registry"):
            self.targets.update((target.id, target) for target in _old_pettingzoo())

    def load_installed(self, more: Iterable[str] = ()) -> None:
        for module in dict.fromkeys((*FARAMA_MODULES, *more, *_plugins())):
            if importlib.util.find_spec(module.partition(".")[0]) is not None:
                try:
                    self.load(module)
                except Exception as error:
                    self.problems.append(f"{module} cannot be imported: {describe(error)}")


def latest(targets: Iterable[Target]) -> list[Target]:
    newest: dict[str, Target] = {}
    for target in targets:
        name, version = split_version(target.id)
        if name not in newest or version > split_version(newest[name].id)[1]:
            newest[name] = target
    return list(newest.values())


def _plugins() -> list[str]:
    points = (point for distribution in metadata.distributions() for point in distribution.entry_points)
    return [point.value.partition(":")[0] for point in points if point.group.startswith("gymnasium.envs")]


def _registered() -> Iterator[tuple[Maker, Any]]:
    for maker, module, table in (
        (Maker.GYMNASIUM, "gymnasium.envs.registration", "registry"),
        (Maker.AEC_REGISTRY, "pettingzoo", "aec_registry"),
        (Maker.PARALLEL_REGISTRY, "pettingzoo", "parallel_registry"),
    ):
        for spec in list(getattr(sys.modules.get(module), table, {}).values()):
            yield maker, spec


def _target(env_id: str, maker: Maker, spec: Any, registrar: str) -> Target:
    entry = spec.entry_point
    module = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", None) or registrar
    if module == "functools":  # a partial
        module = getattr(entry.func, "__module__", None) or registrar
    group = spec.namespace or group_of(module)
    if module == "gymnasium.envs":  # stand-ins that send the caller to another package
        group = "compatibility"
    limit = getattr(spec, "max_episode_steps", None)
    limit = None if limit is None else int(limit)
    return Target(env_id, maker, spec.id, module, group, (registrar,), max_episode_steps=limit)


def group_of(module: str) -> str:
    """The subpackage that holds the module (`gymnasium.envs.mujoco.ant_v5` is in `mujoco`), else its package."""
    top, *rest = module.split(".")
    inner = rest[:2] if rest[:1] == ["envs"] else rest[:1] if top == "pettingzoo" else []
    folders = getattr(sys.modules.get(top), "__path__", ())
    is_package = any(os.path.isdir(os.path.join(folder, *inner)) for folder in folders)
    return inner[-1] if inner and inner != ["envs"] and is_package else top


def _old_pettingzoo() -> Iterator[Target]:
    for group in _OLD_PETTINGZOO_GROUPS:
        try:
            names = getattr(importlib.import_module(f"pettingzoo.{group}.all_modules"), f"{group}_environments")
            names = [name.rpartition("/")[2] for name in names]
        except Exception:  # the table imports every game, so one missing extra hides it; the files are still there
            folders = [os.path.join(folder, group) for folder in sys.modules["pettingzoo"].__path__]
            names = [found.name for found in pkgutil.iter_modules(folders) if split_version(found.name)[1] >= 0]
        for name in names:
            yield Target(f"{group}/{name}", Maker.FACTORY, "env", f"pettingzoo.{group}.{name}", group)

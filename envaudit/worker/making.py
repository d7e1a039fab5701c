"""Makes and closes a target's environments."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import pkgutil
import sys
import traceback
import weakref
from collections.abc import Callable
from typing import Any

from envaudit.core.jobs import Status
from envaudit.core.secrets import concealed
from envaudit.core.seeding import BY_RESET, arguments_of, checked_seeding, merged
from envaudit.core.target import FACTORY, Target
from envaudit.core.text import suggestion
from envaudit.worker.apis import Adapter, Stopwatch, adapt, api_named
from envaudit.worker.apis.factories import Factory
from envaudit.worker.failures import Unusable
from envaudit.worker.importing import is_from_named_file, reach
from envaudit.worker.job import Phase


class EnvBuilder:
    """Notes each stage in the journal, and counts the time spent in the environment's code."""

    def __init__(
        self, phase: Phase[Any], clock: Callable[[], float], beats: bool = True, render_mode: str | None = None
    ) -> None:
        """Each call shows as progress in the journal. A phase that writes there after each needs no `beats`."""
        self.watch = Stopwatch(clock, phase.journal.beat) if beats else Stopwatch(clock)
        self._phase = phase
        self._journal = phase.journal
        maker = phase.subject.maker
        self._render_mode = render_mode if maker == FACTORY or api_named(maker).can_render else None
        self.refused_render_mode = False
        concealed(phase.subject.kwargs)  # so that no message holds them, in a process that was not forked either
        self._journal.enter("import")
        if render_mode:
            render_without_display()
        self._create = self.watch.time(_creator, phase.subject)
        self.factory = Factory(self._create, phase.subject.kwargs)
        self._kwargs = {**phase.subject.kwargs, **self.factory.missing_seed()}

    def report_seconds(self) -> None:
        self._journal.report_status(Status(environment_seconds=self.watch.seconds))

    def make(self) -> Adapter:
        self._journal.enter("make")
        target = self._phase.subject
        env = adapt(self.watch.time(self._made, self._kwargs), self.watch)
        env.listed_actions = target.actions
        seeding = checked_seeding(target.seed_with) if target.seed_with else env.usual_seeding(self.factory)
        if seeding not in ("", BY_RESET):
            env.seeding = seeding
            # A cycle would keep an instance alive until the collector next runs.
            env.on_seed = functools.partial(self._remake if env.is_remade else self._call_method, weakref.proxy(env))
        self._journal.enter("play")
        return env

    def _remake(self, env: Adapter, seed: int) -> None:
        with contextlib.suppress(Exception):  # the probe reports that
            env.close()
        arguments = arguments_of(env.seeding, seed)
        try:
            env.take(self.watch.time(self._made, merged(self._kwargs, arguments)))
        except TypeError as error:
            if any(f"keyword argument {name!r}" in str(error) for name in arguments):
                raise _cannot_seed(env, error) from error
            raise

    def _call_method(self, env: Adapter, seed: int) -> None:
        try:
            self.watch.time(eval, env.seeding, {"env": env.env, "SEED": seed})
        except (AttributeError, TypeError) as error:
            frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
            if frame.f_code.co_filename == "<string>" or frame.f_code.co_name == "__getattr__":
                raise _cannot_seed(env, error) from error
            raise

    def _made(self, kwargs: dict[str, Any]) -> Any:
        if self._render_mode and not kwargs.get("render_mode"):
            try:
                return self._create(**{**kwargs, "render_mode": self._render_mode})
            except TypeError as error:  # a factory may choose the mode itself
                if "render_mode" not in str(error) and "takes no" not in str(error):
                    raise
                self.refused_render_mode = True
        return self._create(**kwargs)

    def close(self, env: Adapter) -> None:
        """Does nothing for an environment whose `close` is already known to fail."""
        if self._phase.request.closes:
            self._journal.enter("close")
            env.close()
            self._journal.enter("play")


def _cannot_seed(env: Adapter, error: Exception) -> Unusable:
    return Unusable(f"it cannot be seeded with {env.seeding}: {error}. --seed-with names another way")


def render_without_display() -> None:
    """MuJoCo needs a window by default, and may read another choice as early as when it is imported."""
    import ctypes.util
    import importlib.util

    if sys.platform == "linux" and not os.environ.get("DISPLAY") and importlib.util.find_spec("mujoco"):
        for library, name in (("OSMesa", "osmesa"), ("EGL", "egl")):
            if "MUJOCO_GL" not in os.environ and ctypes.util.find_library(library):
                os.environ["MUJOCO_GL"] = name


def _creator(target: Target) -> Callable[..., Any]:
    reach(target)
    for name in target.imports:
        importlib.import_module(name)
    if target.registered_by:
        pkgutil.resolve_name(target.registered_by)()
    if target.maker == FACTORY:
        return named_callable(target)
    call = api_named(target.maker).make_call(target)
    library = importlib.import_module(call.module)
    importlib.import_module(target.module)
    return functools.partial(getattr(library, call.function), *call.arguments, **call.keywords)


def named_callable(target: Target) -> Callable[..., Any]:
    reach(target)
    found: Any = importlib.import_module(target.module)
    if not is_from_named_file(found, target):
        raise Unusable(f"the file's name is taken by the module {target.module}, which is loaded already; rename it")
    for name in target.name.split("."):
        if not hasattr(found, name):
            raise Unusable(f"{target.module} has no {target.name}.{suggestion(name, dir(found))}")
        found = getattr(found, name)
    if not callable(found):
        raise Unusable(f"{target.name} is a {type(found).__name__}; name a class or function")
    return found  # type: ignore[no-any-return]

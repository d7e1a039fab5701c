"""The Docker runtime."""

import threading

from envaudit.stacks.docker.base import Base, base_name, obtain_base
from envaudit.stacks.docker.building import Image, ensure_image
from envaudit.stacks.docker.container import DockerStack
from envaudit.stacks.docker.engine import connect
from envaudit.stacks.runtime import Budget, Say, Workspace
from envaudit.stacks.spec import StackSpec


class DockerRuntime:
    def __init__(self, base: str | None, say: Say) -> None:
        self.engine = connect()
        self._base_name, self._say = base_name(base), say
        self._base: Base | None = None
        self._lock = threading.Lock()

    @property
    def base(self) -> Base:
        with self._lock:
            self._base = self._base or obtain_base(self.engine, self._base_name, self._say)
            return self._base

    def image(self, spec: StackSpec) -> Image:
        return ensure_image(self.engine, self.base, spec, self._say)

    def open(self, spec: StackSpec, workspace: Workspace, budget: Budget) -> DockerStack:
        return DockerStack(self.engine, self.image(spec), spec, workspace, budget, self._say)

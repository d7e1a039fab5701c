"""Chooses the runtime for each stack, and says which and why."""

import threading
from functools import cached_property
from typing import TYPE_CHECKING

from envaudit.core.errors import StackError, UsageError
from envaudit.core.text import one_line
from envaudit.stacks.runtime import Say, Stack, Workspace
from envaudit.stacks.spec import StackSpec
from envaudit.stacks.venv import VenvStack, build_venv, numpy_for

if TYPE_CHECKING:
    from envaudit.stacks.docker.images import ImageBuilder


class ChosenRuntime:
    def __init__(self, wanted: str, base: str | None, say: Say) -> None:
        self._wanted, self._base, self._say = wanted, base, say
        self._choosing = threading.Lock()

    def open(self, spec: StackSpec, workspace: Workspace, workers: int, memory_mb: int) -> Stack:
        """`memory_mb` is that of each of the phases that run at once."""
        if spec.interpreter is not None and self._wanted == "docker":
            raise UsageError(
                f"the stack {spec.name} is an interpreter, which runs as it is. "
                "For --runtime docker, give a family, requirements or a project as --stack"
            )
        with self._choosing:
            docker = self._docker if spec.interpreter is None and self._wanted != "venv" else None
        if docker is not None:
            from envaudit.stacks.docker.runtime import DockerStack

            try:
                stack = DockerStack(docker, spec, workspace, workers, memory_mb)
                if self._wanted == "auto":
                    stack.require_start()
                return stack
            except StackError as error:
                if self._wanted == "docker":
                    raise
                self._say(f"Runtime of {spec.name}: venv, as {one_line(error, 300)}")
        if spec.interpreter is not None:
            return VenvStack(spec, spec.interpreter, workspace, numpy_for(spec.interpreter, self._say))
        return VenvStack(spec, build_venv(spec, self._say), workspace)

    def do_without_docker(self) -> None:
        self._wanted = "venv"

    @property
    def name(self) -> str:
        """The runtime that built stacks get."""
        return "docker" if self._wanted != "venv" and self._docker is not None else "venv"

    @property
    def resolving(self) -> tuple[str, ...]:
        """uv's options for a lock that suits that runtime."""
        return self._docker.base.uv_options if self._wanted != "venv" and self._docker is not None else ()

    @cached_property
    def _docker(self) -> "ImageBuilder | None":
        from envaudit.stacks.docker.images import ImageBuilder  # the SDK takes 0.1 s to import

        try:
            builder = ImageBuilder(self._base, self._say)
        except StackError as error:
            if self._wanted == "docker":
                raise UsageError(f"--runtime docker: {error}") from error
            self._say(f"Runtime: venv, as {one_line(error, 300)}")
            return None
        if self._wanted == "auto":
            self._say(f"Runtime: docker, as an engine answers and has a base image (Python {builder.base.python})")
        return builder

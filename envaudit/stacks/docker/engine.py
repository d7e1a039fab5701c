"""Reaches the Docker engine, words its failures, and labels what we make there."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Any

import docker
from docker.errors import DockerException, ImageNotFound

from envaudit.core.errors import StackError
from envaudit.core.text import one_line

Engine = Any
"""The SDK's low-level client."""
ENGINE_ERRORS = (DockerException, OSError)  # the errors of `requests` are OSErrors
REPOSITORY = "envaudit"
_ANSWER_SECONDS = 5
_CALL_SECONDS = 900


class Label(StrEnum):
    """What marks our images and containers."""

    TAG = "org.envaudit.tag"
    """The tag that we gave an image. A user's image that is built on ours inherits our labels, but not this name."""
    ROLE = "org.envaudit.role"
    FAMILY = "org.envaudit.family"
    LOCK = "org.envaudit.lock"
    PACKAGES = "org.envaudit.packages"
    PYTHON = "org.envaudit.python"
    WORKER = "org.envaudit.worker"
    VERSION = "org.envaudit.version"
    PARENT = "org.envaudit.parent"
    HOST_PROCESS = "org.envaudit.host-process"


def connect() -> Engine:
    try:
        engine = docker.from_env(version="auto", timeout=_ANSWER_SECONDS, max_pool_size=64).api
        system = engine.version().get("Os", "linux")
    except Exception as error:
        if _has_errno(error, errno.EACCES):
            raise StackError(
                "this user may not use the Docker socket; add the user to the group docker and log in again"
            ) from error
        where = " at DOCKER_HOST" if os.environ.get("DOCKER_HOST") else ""
        raise StackError(f"no Docker engine answers{where}; install or start one") from error
    if system != "linux":
        raise StackError("the Docker engine runs Windows containers; switch it to Linux containers")
    engine.timeout = _CALL_SECONDS
    return engine


def _has_errno(error: BaseException | None, number: int) -> bool:
    return error is not None and (getattr(error, "errno", None) == number or _has_errno(error.__context__, number))


def failure(doing: str, reason: object) -> StackError:
    text = one_line(getattr(reason, "explanation", None) or reason, 1000)
    if "no space left" in text.lower():
        return StackError(f"{doing} failed: the disk is full. `envaudit images prune` frees what is outdated ({text})")
    return StackError(f"{doing} failed: {text}")


@contextmanager
def asking(doing: str) -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        raise failure(doing, error) from error


def image_id(engine: Engine, name: str) -> str | None:
    with asking(f"looking up the image {name}"):
        try:
            return str(engine.inspect_image(name)["Id"])
        except ImageNotFound:
            return None

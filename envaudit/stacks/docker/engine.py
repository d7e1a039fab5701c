"""Reaches the Docker engine, and has it get the base of our images: named, pulled, or made from Debian's packages."""

import contextlib
import errno
import hashlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException, ImageNotFound
from docker.utils import parse_repository_tag

from envaudit.core.errors import StackError
from envaudit.core.text import one_line
from envaudit.stacks.cache import cached_folder, content_key, scratch_folder, turn
from envaudit.stacks.runtime import Say

Engine = Any
"""The SDK's low-level client."""
ENGINE_ERRORS = (DockerException, OSError)  # the errors of `requests` are OSErrors
REPOSITORY = "envaudit"
_ANSWER_SECONDS = 5
_CALL_SECONDS = 900
DEFAULT_BASE = "python:3.11-slim"
LOCAL = "local"
NOBODY = 65534
_SUITE = "bookworm"
LOCAL_TAG = f"{REPOSITORY}/base:{_SUITE}-x11"
_INCLUDED = "python3,python3-venv,ca-certificates,libx11-6"  # MuJoCo 2 cannot be imported without the last
_MANYLINUX = (17, 28, *range(31, 41))
"""The minor versions of glibc for which uv has a platform."""
_FACTS = (
    "import json, platform, sys; "
    "print(json.dumps([platform.python_version(), platform.machine(), platform.libc_ver()]))"
)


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
    name = None if os.environ.get("DOCKER_HOST") else os.environ.get("DOCKER_CONTEXT")
    place = _of_context(name) if name and name != "default" else {}
    if str(place.get("base_url") or os.environ.get("DOCKER_HOST")).startswith("ssh://"):
        raise StackError("an engine behind ssh:// cannot mount this machine's folders; run envaudit on its machine")
    try:
        settings = {"version": "auto", "timeout": _ANSWER_SECONDS, "max_pool_size": 64}
        engine = docker.APIClient(**place, **settings) if place else docker.from_env(**settings).api
        system = engine.version().get("Os", "linux")
    except Exception as error:
        if _has_errno(error, errno.EACCES):
            raise StackError(
                "this user may not use the Docker socket; add the user to the group docker and log in again"
            ) from error
        where = " at DOCKER_CONTEXT" if place else " at DOCKER_HOST" if os.environ.get("DOCKER_HOST") else ""
        raise StackError(f"no Docker engine answers{where}; install or start one") from error
    if system != "linux":
        raise StackError("the Docker engine runs Windows containers; switch it to Linux containers")
    engine.timeout = _CALL_SECONDS
    return engine


def _of_context(name: str) -> dict[str, Any]:
    """The SDK finds no context without a config.json."""
    with contextlib.suppress(Exception):
        if found := docker.ContextAPI.kwargs_from_context(name):
            return dict(found)
    folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "contexts", "meta")
    try:
        about = json.loads((folder / hashlib.sha256(name.encode()).hexdigest() / "meta.json").read_bytes())
        return {"base_url": about["Endpoints"]["docker"]["Host"]}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise StackError(f"DOCKER_CONTEXT names {one_line(name, 60)}, which is no context of Docker's") from error


def container_user(engine: Engine) -> str:
    """One who can read and write the caller's folders, and is never the machine's root.

    A rootless engine maps root inside to the caller, and every other id to a stranger.
    """
    about = engine.info() if os.getuid() else {}
    if about.get("Rootless") or "name=rootless" in (about.get("SecurityOptions") or ()):  # as Podman and Docker say it
        return "0:0"
    return f"{os.getuid() or NOBODY}:{os.getgid() or NOBODY}"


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


@dataclass(frozen=True)
class Base:
    id: str
    python: str
    platform: str
    """As uv names it."""

    @property
    def uv_options(self) -> tuple[str, ...]:
        return "--python-version", self.python, "--python-platform", self.platform


def base_name(given: str | None) -> str:
    name = (given or os.environ.get("ENVAUDIT_BASE") or DEFAULT_BASE).strip()
    return LOCAL if name.lower() == LOCAL else name


def obtain_base(engine: Engine, given: str | None, say: Say) -> Base:
    name = base_name(given)
    identity = _local(engine, say) if name == LOCAL else image_id(engine, name) or _pull_or_make(engine, name, say)

    def examine(folder: Path) -> None:
        (folder / "facts.json").write_text(_run_python(engine, identity, name))

    facts = cached_folder("bases", content_key(identity, _FACTS), examine) / "facts.json"
    python, machine, (libc, version) = json.loads(facts.read_text())
    if tuple(map(int, python.split(".")[:2])) < (3, 9):
        raise StackError(f"the base {name} has Python {python}; envaudit needs 3.9 or later there")
    if libc != "glibc":
        return Base(identity, python, f"{machine}-unknown-linux-musl")
    minor = int(version.split(".")[1])
    newest = max((known for known in _MANYLINUX if known <= minor), default=_MANYLINUX[0])
    return Base(identity, python, f"{machine}-manylinux_2_{newest}")


def _pull_or_make(engine: Engine, name: str, say: Say) -> str:
    say(f"Pulling {name}")
    try:
        repository, tag = parse_repository_tag(name)
        with asking(f"pulling {name}"):
            for event in engine.pull(repository, tag or "latest", stream=True, decode=True):
                if "error" in event:
                    raise failure(f"pulling {name}", event["error"])
            return str(engine.inspect_image(name)["Id"])
    except StackError as error:
        if not (shutil.which("mmdebstrap") or image_id(engine, LOCAL_TAG)):
            raise StackError(f"{error}. With mmdebstrap installed, --base local needs no registry") from error
        say(f"{error}; using a local base, made with mmdebstrap, instead")
        return _local(engine, say)


def _local(engine: Engine, say: Say) -> str:
    # Two such bases never have the same id, and a new id would outdate every image: the first is kept.
    with turn("base"):
        if (found := image_id(engine, LOCAL_TAG)) is not None:
            return found
        if shutil.which("mmdebstrap") is None:
            raise StackError(
                "the base `local` is made with mmdebstrap, which is not installed (apt install mmdebstrap)"
            )
        say(f"Making a base image from Debian {_SUITE} with mmdebstrap")
        with scratch_folder() as folder, asking("making the base image"):
            archive = str(folder / "base.tar")
            command = ["mmdebstrap", "--variant=apt", f"--include={_INCLUDED}", _SUITE, archive]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
            if done.returncode:
                raise failure("mmdebstrap", done.stderr[-800:])
            # Podman takes one label from each change, and a tag only as a part of the name.
            changes = [f"LABEL {Label.ROLE}=base", f"LABEL {Label.TAG}={LOCAL_TAG}"]
            answer = engine.import_image_from_file(archive, LOCAL_TAG, changes=changes)
        if (found := image_id(engine, LOCAL_TAG)) is None:
            raise failure("importing the base image", answer)
        return found


def _run_python(engine: Engine, identity: str, name: str) -> str:
    with asking(f"running python3 in the base {name}"):
        config = engine.create_host_config(network_mode="none", log_config={"type": "json-file"})
        container = engine.create_container(
            identity, ["-c", _FACTS], entrypoint=["python3"], host_config=config, labels={Label.HOST_PROCESS: "base"}
        )
        try:
            engine.start(container)
            if engine.wait(container)["StatusCode"]:
                raise failure(f"running python3 in the base {name}", engine.logs(container).decode(errors="replace"))
            return str(engine.logs(container, stderr=False).decode())
        finally:
            engine.remove_container(container, force=True)

"""The runtime of virtual environments, and of interpreters that are used as they are."""

import contextlib
import os
import select
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from envaudit.core.errors import StackError
from envaudit.core.protocol import LENT_VARIABLE
from envaudit.core.secrets import without_credentials
from envaudit.core.text import one_line
from envaudit.stacks.cache import PACKAGE, cache_folder, cached_folder, content_key
from envaudit.stacks.installer import forget_addresses, install, without_failed_builds
from envaudit.stacks.locks import lock_of, sparing
from envaudit.stacks.pythons import OWN_VERSION, python_of
from envaudit.stacks.runtime import Channel, Say, Stack, Workspace
from envaudit.stacks.spec import StackSpec
from envaudit.stacks.uv import BASE_PYTHON, uv

BOOT = PACKAGE / "worker" / "boot.py"
_EXIT_SECONDS = 15
_ABOUT_PYTHON = (
    "import importlib.util, sys, sysconfig\n"
    "if sys.version_info >= (3, 9) and not importlib.util.find_spec('numpy'):\n"
    "    print('no numpy in', sys.version, sysconfig.get_platform())"
)


def build_venv(spec: StackSpec, say: Say) -> Path:
    """Returns the interpreter."""
    version, python = _python_for(spec, say)
    is_ours = python == BASE_PYTHON
    spare = sparing(spec, say)

    def build(lock: str, folder: Path) -> None:
        say(f"Installing {one_line(spec.name, 70)} into a virtual environment")
        doing = f"installing {spec.name}" + ("" if is_ours and not spec.likes_python else f" for Python {version}")
        uv("venv", "--no-project", "--python", python, folder, doing=doing)
        install(lock, "--python", folder / "bin" / "python", doing=doing, spare=spare)
        forget_addresses(*folder.glob("lib/*/site-packages"))

    def built(lock: str) -> Path:
        key = content_key(python, sys.version if is_ours else version, without_credentials(lock))
        return cached_folder("venvs", key, partial(build, lock)) / "bin" / "python"

    return without_failed_builds(lock_of(spec, () if is_ours else ("--python-version", version)), built, spare)


def _python_for(spec: StackSpec, say: Say) -> tuple[str, str]:
    """Its version and its path."""
    version = spec.python or spec.likes_python or OWN_VERSION
    try:
        return version, python_of(version)
    except StackError as error:
        if spec.python:
            raise
        say(f"Trying {spec.name} with Python {OWN_VERSION}, though it is meant for another: {error}")
        return OWN_VERSION, BASE_PYTHON


def numpy_for(python: Path, say: Say) -> Path | None:
    """A folder with numpy for an interpreter that has none, which stays as it is. Workers cannot do without it."""
    if python == Path(sys.executable):
        return None
    try:
        asked = subprocess.run([python, "-c", _ABOUT_PYTHON], capture_output=True, text=True, timeout=60, cwd="/")
    except (OSError, subprocess.TimeoutExpired):  # starting a worker tells more
        return None
    if not asked.stdout.startswith("no numpy in"):
        return None

    def build(folder: Path) -> None:
        say(f"Installing numpy beside {one_line(python, 70)}, which has none")
        uv("pip", "install", "--python", python, "--target", folder, "numpy", doing="installing numpy")

    return cached_folder("tools", content_key("numpy", asked.stdout), build)


class VenvStack(Stack):
    def __init__(self, spec: StackSpec, python: Path, workspace: Workspace, numpy: Path | None = None) -> None:
        super().__init__(spec, workspace, "venv", identity=None if spec.interpreter else python.parents[1].name)
        self.python, self._numpy = python, numpy

    def start(self, variables: Mapping[str, str]) -> "ProcessChannel":
        inherited = dict(os.environ)
        if self.spec.interpreter is None:
            inherited = {name: value for name, value in inherited.items() if not name.startswith("PYTHON")}
        inherited[LENT_VARIABLE] = str(self._numpy or "")
        if os.environ.get("PYTHONDONTWRITEBYTECODE"):
            # Compiling numpy anew in each interpreter would triple its start. The user's folders stay untouched.
            inherited.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=str(cache_folder() / "bytecode"))
        try:
            return ProcessChannel([str(self.python), str(BOOT), "--serve"], {**inherited, **variables}, self.workspace)
        except OSError as error:
            raise StackError(f"the stack {self.spec.name} cannot be started: {error.strerror}") from error


class ProcessChannel(Channel):
    def __init__(self, command: list[str], variables: dict[str, str], workspace: Workspace) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the channel)
        self._writing = threading.Lock()
        # In a session of its own the worker misses a terminal's Ctrl-C, and ends in order when we hang up.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=variables,
            cwd=workspace.folder,
            start_new_session=True,
        )
        assert self._process.stdin is not None and self._process.stdout is not None
        self._input, self._output = self._process.stdin, self._process.stdout
        self._poller = select.poll()
        self._poller.register(self._output, select.POLLIN)

    def write(self, data: bytes) -> None:
        with self._writing:
            if self._input.closed:
                raise BrokenPipeError
            self._input.write(data)
            self._input.flush()

    def read(self, at_most: int, timeout_seconds: float) -> bytes:
        if not self._poller.poll(min(timeout_seconds, 2_000_000) * 1000):
            raise TimeoutError
        return os.read(self._output.fileno(), at_most)

    def hang_up(self) -> None:
        with self._writing, contextlib.suppress(OSError):
            self._input.close()

    def close(self) -> str:
        self.hang_up()
        try:
            self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._output.close()
        with self._errors as errors:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - 2000))
            return errors.read().decode(errors="replace").strip().rpartition("\n")[2]

"""The Docker runtime. A stack has one warm container for the run, in which each parent is a command of its own."""

import contextlib
import json
import os
import select
import shutil
import socket
import stat
import struct
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from docker.errors import APIError
from docker.types import DeviceRequest, Mount

from envaudit.core.errors import StackError
from envaudit.core.text import one_line
from envaudit.stacks.cache import cached_folder, content_key, scratch_folder
from envaudit.stacks.docker.engine import ENGINE_ERRORS, NOBODY, Engine, Label, asking, container_user
from envaudit.stacks.docker.images import ImageBuilder
from envaudit.stacks.project import walked_files
from envaudit.stacks.runtime import Channel, Stack, Workspace
from envaudit.stacks.spec import StackSpec

_SERVE = ["/opt/stack/bin/python", "/opt/worker/envaudit/worker/boot.py", "--serve"]
_STREAM_HEADER = struct.Struct(">BxxxI")
_PARENTS_MB = 3072
_THREADS_A_WORKER = 1024
_EXIT_SECONDS = 5
_GPU_CAPABILITIES = ["gpu", "compute", "utility", "video"]  # without the last, CUDA works and NVENC does not
_OF_GPUS = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
MAX_COPY_BYTES = 512 << 20
_ELSEWHERE, _OUTPUT = Path("/mnt/host"), Path("/mnt/output")
_NEEDED_BY_THE_IMAGE = (
    *("/opt/stack", "/opt/worker", "/usr/local/lib", "/usr/local/bin", "/usr/lib", "/usr/bin", "/bin", "/sbin", "/lib"),
    *("/tmp", "/etc", "/dev", "/proc", "/sys", _ELSEWHERE),
)


class DockerStack(Stack):
    def __init__(self, builder: ImageBuilder, spec: StackSpec, workspace: Workspace, workers: int, memory_mb: int):
        """The container starts with the first worker, so a run that reuses all its verdicts starts none."""
        image = builder.image(spec)
        super().__init__(spec, workspace, "docker", image_id=image.id, identity=image.id)
        self._engine, self._say = builder.engine, builder.say
        self._workers, self._memory_mb = workers, memory_mb
        self._can_use_gpu = image.can_use_gpu
        self._lock = threading.Lock()
        self._container = ""
        self._running = ExitStack()
        folders = {workspace.folder, *workspace.paths, *workspace.behind}
        folders.update(filter(Path.is_dir, workspace.package_folders))
        folders.discard(Path("/"))  # the host's root is never shown
        with ExitStack() as cleanup, asking(f"starting a container of {spec.name}"):
            self._sources = {folder: _readable(folder, cleanup) for folder in sorted(folders)}
            if workspace.output is not None and not os.getuid():
                cleanup.callback(os.chown, workspace.output, workspace.output.stat().st_uid, -1)
                os.chown(workspace.output, NOBODY, -1)
            cleanup.callback(self._running.close)
            self._cleanup = cleanup.pop_all()

    def path_of(self, path: Path) -> Path:
        output = self.workspace.output
        if output is not None and path.is_relative_to(output):
            return _OUTPUT / path.relative_to(output)
        holders = [folder for folder in self._sources if path.is_relative_to(folder)]
        return _inside(holders[-1]) / path.relative_to(holders[-1]) if holders else path

    def source_of(self, folder: Path) -> Path:
        return self._sources.get(folder, folder)

    def require_start(self) -> None:
        """Tries a container now, unless one has started before on this engine, as this user and in this folder."""

        doing = f"starting a container of {self.spec.name}"

        def try_it(_: Path) -> None:
            with asking(doing), self._lock:
                self._launch()

        try:
            with asking(doing):
                about = [self._engine.base_url, self._engine.version(), os.getuid(), str(self.workspace.folder)]
            cached_folder("engines", content_key(json.dumps(about)), try_it)
        except StackError:
            self.close()
            raise

    def _launch(self) -> None:
        self._running.close()
        if self.spec.with_video or self._can_use_gpu:
            try:
                return self._run_container([DeviceRequest(count=-1, capabilities=[_GPU_CAPABILITIES])])
            except APIError as error:
                self._running.close()
                self._say(f"Docker gives no GPU, so this runs on the CPU ({one_line(error.explanation, 160)})")
        return self._run_container(None)

    def _run_container(self, devices: list[Any] | None) -> None:
        engine, workers = self._engine, self._workers
        sources = self._sources.items()
        mounts = [Mount(str(_inside(folder)), str(source), type="bind", read_only=True) for folder, source in sources]
        if self.workspace.output is not None:
            mounts.append(Mount(str(_OUTPUT), str(self.workspace.output), type="bind"))
        # Each phase is held to its own limits inside. These are the walls behind them.
        memory = f"{self._memory_mb * workers + _PARENTS_MB}m"
        config = engine.create_host_config(
            network_mode="none",
            read_only=True,
            tmpfs={"/tmp": "rw,exec,nosuid,nodev,mode=1777,size=2g"},  # exec: for code compiled at run time
            shm_size="1g",
            mounts=mounts,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            init=True,
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=_THREADS_A_WORKER * workers + 256,
            auto_remove=True,
            log_config={"type": "none"},
            device_requests=devices,
        )
        # With an open standard input and no detaching, the engine passes on the end of our connection, even after
        # kill -9; the container's one command then exits.
        self._container = engine.create_container(
            self.image_id,
            ["--keep"],
            user=container_user(engine),
            stdin_open=True,
            detach=False,
            environment={
                "HOME": "/tmp",
                **{name: os.environ[name] for name in _OF_GPUS if devices and name in os.environ},
            },
            working_dir=str(self.path_of(self.workspace.folder)),
            labels={Label.HOST_PROCESS: str(os.getpid())},
            host_config=config,
            use_config_proxy=False,
        )["Id"]
        self._running.callback(_remove, engine, self._container)
        lifeline = engine.attach_socket(self._container, params={"stdin": 1, "stdout": 1, "stream": 1})
        self._running.callback(_disconnect, lifeline)
        engine.start(self._container)

    def start(self, variables: Mapping[str, str]) -> "ExecChannel":
        with asking(f"starting a worker in the container of {self.spec.name}"):
            with self._lock:
                if not self._container:
                    self._launch()
                try:
                    command = self._exec(variables)
                except APIError:  # the container was killed or paused
                    self._launch()
                    command = self._exec(variables)
                container = self._container
            return ExecChannel(self._engine, container, command)

    def _exec(self, variables: Mapping[str, str]) -> str:
        return str(self._engine.exec_create(self._container, _SERVE, stdin=True, environment=dict(variables))["Id"])

    def close(self) -> None:
        self._cleanup.close()


class ExecChannel(Channel):
    def __init__(self, engine: Engine, container: str, command: str) -> None:
        self._engine, self._container = engine, container
        self._stream = engine.exec_start(command, socket=True)
        self._socket = _socket_of(self._stream)
        self._socket.settimeout(60)
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)
        self._header, self._errors = b"", b""
        self._kind, self._left = 0, 0

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def read(self, at_most: int, timeout_seconds: float) -> bytes:
        """The engine sends standard output and standard error in one stream, in pieces that each have a header."""
        while True:
            is_buffered = getattr(self._socket, "pending", int)()  # TLS has read it from the system already
            if not is_buffered and not self._poller.poll(min(timeout_seconds, 2_000_000) * 1000):
                raise TimeoutError
            size = min(at_most, self._left) if self._left else _STREAM_HEADER.size - len(self._header)
            data = self._socket.recv(size)
            if not data:
                return b""
            if self._left:
                self._left -= len(data)
                if self._kind == 1:
                    return data
                self._errors = (self._errors + data)[-2000:]
            elif len(self._header + data) < _STREAM_HEADER.size:
                self._header += data
            else:
                self._kind, self._left = _STREAM_HEADER.unpack(self._header + data)
                self._header = b""

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> str:
        self.hang_up()
        with contextlib.suppress(OSError):
            while self.read(1 << 16, _EXIT_SECONDS):
                pass
        _disconnect(self._stream)
        return self._errors.decode(errors="replace").strip().rpartition("\n")[2]

    def fate(self) -> str:
        # The engine learns of a container's end a moment after its processes have gone.
        for _ in range(10):
            try:
                state = self._engine.inspect_container(self._container)["State"]
            except ENGINE_ERRORS:
                return "its container was killed"
            if state["Paused"]:
                return "its container was paused"
            if not state["Running"]:
                return "its container ran out of memory" if state["OOMKilled"] else "its container was killed"
            time.sleep(0.1)
        return ""


def _socket_of(stream: Any) -> socket.socket:
    return getattr(stream, "_sock", stream)  # type: ignore[no-any-return]


def _disconnect(stream: Any) -> None:
    with contextlib.suppress(OSError, ValueError):
        connection = _socket_of(stream)
        if response := getattr(stream, "_response", None):
            response.close()
        if connection is not None:
            connection.close()


def _remove(engine: Engine, container: str) -> None:
    """Returns when the container is gone, whether we or the engine removed it."""
    with contextlib.suppress(*ENGINE_ERRORS):
        try:
            engine.remove_container(container, force=True)
        except APIError:
            engine.wait(container, timeout=30, condition="removed")


def _inside(folder: Path) -> Path:
    """A folder keeps its path, so that paths in --kwargs hold, unless it would hide a part of the image."""
    hides = any(Path(needed).is_relative_to(folder) for needed in _NEEDED_BY_THE_IMAGE)
    return _ELSEWHERE / folder.relative_to("/") if hides else folder


def _readable(folder: Path, cleanup: ExitStack) -> Path:
    """Root's private folders are closed to the container's user, who gets a copy."""
    if os.getuid() or all(path.stat().st_mode & stat.S_IROTH for path in _importable(folder) if path.exists()):
        return folder
    files = [name for name in walked_files(folder) if (folder / name).is_file()]
    if sum((folder / name).stat().st_size for name in files) > MAX_COPY_BYTES:
        raise StackError(
            f"only root can read {folder}, and it is too large to copy for a container; use another folder"
        )
    copy = cleanup.enter_context(scratch_folder()) / "copy"
    copy.mkdir()
    for name in files:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / name, copy / name)
    for path in (copy, *copy.rglob("*")):
        path.chmod(0o755)
    return copy


def _importable(folder: Path) -> Iterator[Path]:
    yield folder
    yield from folder.glob("*.py")
    for marker in folder.glob("*/__init__.py"):
        yield marker.parent
        yield from marker.parent.rglob("*")

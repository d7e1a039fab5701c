"""Shows the user's import folders to a container, read-only, and chooses the user that reads them."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from docker.types import Mount

from envaudit.core.errors import StackError
from envaudit.stacks.cache import scratch_folder
from envaudit.stacks.runtime import Workspace
from envaudit.stacks.wheels import walked_files

NOBODY = 65534
MAX_COPY_BYTES = 512 << 20
_ELSEWHERE, _OUTPUT = Path("/mnt/host"), Path("/mnt/output")
_NEEDED_BY_THE_IMAGE = (
    *("/opt/stack", "/opt/worker", "/usr/local/lib", "/usr/local/bin", "/usr/lib", "/usr/bin", "/bin", "/sbin", "/lib"),
    *("/tmp", "/etc", "/dev", "/proc", "/sys", _ELSEWHERE),
)


def container_user() -> str:
    """The caller, who can read their own folders; never root."""
    return f"{os.getuid() or NOBODY}:{os.getgid() or NOBODY}"


class Mounts:
    def __init__(self, workspace: Workspace, cleanup: ExitStack) -> None:
        folders = {
            workspace.folder,
            *workspace.paths,
            *workspace.behind,
            *filter(Path.is_dir, workspace.package_folders),
        }
        self._folders = sorted(folders - {Path("/")})  # the host's root is never shown
        self.sources = {folder: _readable(folder, cleanup) for folder in self._folders}
        self.mounts = [
            Mount(str(_inside(folder)), str(source), type="bind", read_only=True)
            for folder, source in self.sources.items()
        ]
        self._output = output = workspace.output
        if output is not None:
            self.mounts.append(Mount(str(_OUTPUT), str(output), type="bind"))
            if not os.getuid():
                cleanup.callback(os.chown, output, output.stat().st_uid, -1)
                os.chown(output, NOBODY, -1)

    def path_of(self, path: Path) -> Path:
        if self._output is not None and path.is_relative_to(self._output):
            return _OUTPUT / path.relative_to(self._output)
        holders = [folder for folder in self._folders if path.is_relative_to(folder)]
        return _inside(holders[-1]) / path.relative_to(holders[-1]) if holders else path


def _inside(folder: Path) -> Path:
    """A folder keeps its path, so that paths in --kwargs hold, unless it would hide a part of the image."""
    hides = any(Path(needed).is_relative_to(folder) for needed in _NEEDED_BY_THE_IMAGE)
    return _ELSEWHERE / folder.relative_to("/") if hides else folder


def _readable(folder: Path, cleanup: ExitStack) -> Path:
    """Root's private folders are closed to the container's user, who gets a copy."""
    if os.getuid() or all(map(_is_public, _importable(folder))):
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


def _is_public(path: Path) -> bool:
    return not path.exists() or bool(path.stat().st_mode & stat.S_IROTH)

"""Carries the user's folders and a lock's local files to a node, which shares no disk with us.

A node has each folder at its resolved path under a root of its own, so relative paths between them hold.
"""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from envaudit.core.errors import UsageError
from envaudit.core.files import reading, writing
from envaudit.core.target import module_of_file
from envaudit.runs.userfiles import visible_files
from envaudit.stacks.cache import cached_folder, content_key
from envaudit.stacks.runtime import Workspace

MOST_BYTES, MOST_FILES = 256 << 20, 50_000
_LOCAL = re.compile(r"(?<!\+)file://[^\s#]+")


@dataclass(frozen=True)
class File:
    content: bytes
    mode: int


Parcel = dict[Path, File]


def parcel_of(workspace: Workspace, with_folder: bool) -> Parcel:
    """`with_folder` says whether the working directory is needed."""
    folders = [*workspace.paths, *workspace.package_folders]
    if with_folder:
        folders += [workspace.folder, *workspace.behind]
    return _packed(map(Path.resolve, folders), map(resolved_file, workspace.files))


def resolved_file(file: Path) -> Path:
    """A module keeps its name and its place in its package, also where it is a link."""
    folder = Path(module_of_file(str(file))[0])
    return folder.resolve() / file.relative_to(folder)


def moved(workspace: Workspace, folder: Callable[[Path], Path], file: Callable[[Path], Path]) -> Workspace:
    checkout = workspace.moved and (folder(workspace.moved[0]), folder(workspace.moved[1]))
    return Workspace(
        folder(workspace.folder),
        tuple(map(folder, workspace.paths)),
        tuple(map(file, workspace.files)),
        checkout,
        copies=tuple((file(named), file(copy)) for named, copy in workspace.copies),
        behind=tuple(map(folder, workspace.behind)),
    )


def under(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def unpack(parcel: Parcel, root: Path) -> None:
    with writing(root):
        for path, file in parcel.items():
            if not (copy := under(root, path)).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(file.content)
                copy.chmod(file.mode)


def wheels_of(lock: str) -> dict[str, Parcel]:
    """For each `file://` address in the lock: the wheel, or the folder of wheels."""
    paths = {address: _path(address) for address in _LOCAL.findall(lock)}
    return {name: _packed([path], []) if path.is_dir() else _packed([], [path]) for name, path in paths.items()}


def with_wheels(lock: str, wheels: dict[str, Parcel]) -> str:
    """Their places here depend on their content alone, so a stack that was built once is found again."""

    def address_here(address: re.Match[str]) -> str:
        parcel = wheels[address[0]]
        key = content_key(*(content_key(os.fsencode(path), file.content) for path, file in sorted(parcel.items())))
        return under(cached_folder("shipped", key, partial(unpack, parcel)), _path(address[0])).as_uri()

    return _LOCAL.sub(address_here, lock)


def _path(address: str) -> Path:
    return Path(unquote(address.removeprefix("file://")))


def _packed(folders: Iterable[Path], files: Iterable[Path]) -> Parcel:
    paths = dict.fromkeys(file for file in files if file.is_file())
    size = 0
    for folder in dict.fromkeys(folders):
        for path in visible_files(folder):
            if path not in paths:
                paths[path] = None
                size += path.stat().st_size
            if size > MOST_BYTES or len(paths) > MOST_FILES:
                raise UsageError(
                    f"{folder} is too large to send to the nodes (over {MOST_BYTES >> 20} MB or {MOST_FILES:,} files). "
                    "Work from a smaller folder, and give the code's as --path or --stack"
                )
    return {path: _read(path) for path in paths}


def _read(path: Path) -> File:
    with reading(path):
        return File(path.read_bytes(), path.stat().st_mode & 0o777 | 0o600)

"""Finds the runs in folders of TensorBoard logs."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from envaudit.core.errors import UsageError
from envaudit.training.scalars import Log

EXTRA = "reading TensorBoard logs needs the extra `training`: pip install '.[training]' in envaudit's checkout"


def read_logs(places: Sequence[str | os.PathLike[str]]) -> Iterator[Log]:
    """Each folder that holds event files is a run, at any depth. A file that is named is a run of its own."""
    require_reader()
    from envaudit.training.events import read_log

    runs: dict[Path, tuple[Path, list[Path]]] = {}
    for place in (Path(given).expanduser() for given in places):
        if not os.path.exists(place):
            raise UsageError(f"there is no folder or file {place}")
        found = {place: [place]} if place.is_file() else find_runs(place)
        if not found:
            raise UsageError(f"{place} holds no TensorBoard log: no file below it has `tfevents` in its name")
        for folder, files in found.items():
            runs.setdefault(folder.resolve(), (folder, files))
    return (read_log(*run) for run in runs.values())


def require_reader() -> None:
    try:
        import envaudit.training.events  # noqa: F401
    except ImportError as error:
        raise UsageError(f"{EXTRA} ({error})") from error


def find_runs(root: Path) -> dict[Path, list[Path]]:
    runs, visited = {}, set()
    for parent, folders, names in os.walk(root, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if os.path.realpath(Path(parent, name)) not in visited)
        if files := [Path(parent, name) for name in names if _is_log(name) and Path(parent, name).is_file()]:
            runs[Path(parent)] = files
    return runs


def _is_log(name: str) -> bool:
    """macOS leaves `._` companions in archives, and TensorFlow's profiler an empty marker."""
    return "tfevents" in name.lower() and not (name.startswith("._") or name.endswith("profile-empty"))

"""Reads a project's own lock, uv's or a `pylock.toml`, and names those that are passed over."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from envaudit.core.errors import StackError, StoreError, UsageError
from envaudit.core.files import reading
from envaudit.stacks.installer import public_index, uv
from envaudit.stacks.locked import Locked, outdated_by
from envaudit.stacks.origins import FILES, INDEX, Origin, address_of, name_of
from envaudit.stacks.pyproject import Project, Table
from envaudit.stacks.resolving import local_path, pinned
from envaudit.stacks.textfile import parse_toml, read_text

UV_LOCK, PYLOCK = "uv.lock", "pylock.toml"
_OTHER_LOCKS = (
    *(UV_LOCK, "pylock*.toml", "poetry.lock", "pdm.lock", "Pipfile.lock", "pixi.lock", "*conda-lock.y*ml"),
    *("conda-*.lock", "requirements*.lock"),
)
_MOST_BYTES = 64 << 20
_ALWAYS, _NEVER = "python_version >= '0'", "python_version < '0'"


@dataclass(frozen=True)
class OwnLock:
    project: Project
    packages: list[Locked]
    """Without the project itself."""
    outdated: str | None
    """The first dependency that it does not have as the project asks for it."""

    def lines(self) -> list[str]:
        lines = []
        for package in self.packages:
            if package.path is None:
                marker = f" ; {package.marker}" if package.marker else ""
                lines.append(self.project.with_logins(f"{package.requirement}{marker}{package.origin or ''}"))
            elif package.is_needed:
                lines.append(pinned(package.path))
        return lines

    def versions(self) -> list[str]:
        return [package.requirement for package in self._released()]

    def bound(self) -> list[str]:
        """Lines that keep packages at their origins where the project itself names none."""
        declared = {name for name, _ in self.project.sources()} | {name_of(self.outdated or "")}
        lines = []
        for package in self._released():
            if package.origin is not None and package.name not in declared:
                wanted = package.requirement if package.origin.kind == FILES else package.name
                lines.append(self.project.with_logins(f"{wanted}{package.origin}"))
        return lines

    def _released(self) -> list[Locked]:
        return [package for package in self.packages if package.is_needed and "==" in package.requirement.split()[0]]


def lock_file(project: Project) -> Path | None:
    files = (project.root.folder / UV_LOCK, project.folder / PYLOCK)
    return next((file for file in files if file.is_file()), None)


def read_lock(project: Project, extras: str) -> OwnLock | None:
    file = lock_file(project)
    if file is None:
        return None
    wanted = [str(canonicalize_name(extra)) for extra in re.findall(r"[\w.-]+", extras)]
    try:
        tables = parse_toml(read_text(file, _MOST_BYTES), file.name)
        with reading(Path(file.name)):
            packages = list((_of_uv if file.name == UV_LOCK else _of_pylock)(project, tables, wanted))
    except (UsageError, StoreError) as error:  # a commit with such a lock is one that cannot be installed
        raise StackError(str(error)) from error
    packages = [package for package in packages if package.path != project.folder]
    if absent := [package for package in packages if package.is_needed and package.path and not package.path.exists()]:
        packages = [package for package in packages if package not in absent]
        return OwnLock(project, packages, absent[0].name)
    return OwnLock(project, packages, outdated_by(project, wanted, packages))


def lock_notes(project: Project, extras: str) -> list[str]:
    """Where the stack is not what a lock of the project says."""
    used, own = lock_file(project), read_lock(project, extras)
    files = [file for pattern in _OTHER_LOCKS for file in sorted(project.folder.glob(pattern))]
    files += filter(_is_frozen, project.folder.glob("requirements.txt"))
    instead = f"{used.name} is used" if used else f"only {UV_LOCK} and {PYLOCK} are read, so versions are today's"
    notes = [f"{file.name} is passed over; {instead}" for file in files if file != used]
    if used and own and own.outdated:
        notes.append(f"{used.name} is out of date for {own.outdated}; its versions are kept where they still fit")
    return notes


def _is_frozen(file: Path) -> bool:
    lines = re.findall(rb"^\w.*", file.read_bytes(), re.MULTILINE)
    return bool(lines) and all(b"==" in line or b" @ " in line for line in lines)


def _of_uv(project: Project, lock: Table, extras: list[str]) -> Iterator[Locked]:
    """uv says which packages the project needs with these extras, and the lock where each is from."""
    root, entries = project.root.folder, lock.get("package", [])
    local = {path: entry for entry in entries if (path := _path_in(entry["source"], root))}
    own = local.get(project.folder, {})
    known = [*own.get("optional-dependencies", ()), *own.get("metadata", {}).get("provides-extras", ())]
    options = ["--frozen", "--no-default-groups", "--no-hashes", "--no-header", "--no-annotate", "--no-editable"]
    options += [f"--extra={extra}" for extra in extras if extra in known]
    unset = dict.fromkeys(("UV_LOCKED", "UV_PROJECT"), "")  # CI jobs set them for their own calls
    for line in uv("export", *options, variables=unset, folder=project.folder, doing=f"reading {UV_LOCK}").splitlines():
        requirement, _, marker = line.partition(" ; ")
        if path := local_path(requirement, root):
            path = Path(os.path.normpath(path))
            yield Locked(local[path]["name"], local[path].get("version"), requirement, marker, path=path)
        elif requirement:
            name, version = name_of(requirement), requirement.partition("==")[2]
            entry = next(e for e in entries if e["name"] == name and (" @ " in line or e.get("version") == version))
            source = entry["source"]
            package = Locked(name, entry.get("version"), requirement, marker, " ".join(source.values()))
            if "registry" in source:
                package = replace(
                    package, origin=_origin(project, source["registry"], entry, root / source["registry"])
                )
            yield package


def _path_in(source: Table, root: Path) -> Path | None:
    for kind in ("editable", "directory", "virtual", "path"):
        if kind in source:
            return Path(os.path.normpath(root / source[kind]))
    return None


def _of_pylock(project: Project, lock: Table, extras: list[str]) -> Iterator[Locked]:
    groups = lock.get("default-groups", [])
    for entry in lock["packages"]:
        name, version = canonicalize_name(entry["name"]), entry.get("version")
        marker = _without_choices(entry.get("marker", ""), {"extras": extras, "dependency_groups": groups})
        source = entry.get("directory") or entry.get("vcs") or entry.get("archive")
        if source is None:
            origin = _origin(project, entry.get("index", ""), entry, project.folder)
            requirement = f"{name}=={version}" if version else name
            yield Locked(name, version, requirement, marker, entry.get("index", ""), origin)
        elif "vcs" not in entry and "path" in source:
            path = Path(os.path.normpath(project.folder / source["path"] / source.get("subdirectory", "")))
            yield Locked(name, version, name, marker, path=path)
        else:
            url = source.get("url") or (project.folder / source["path"]).as_uri()
            if "vcs" in entry:
                url = f"{source['type']}+{url}@{source['commit-id']}"
            if "subdirectory" in source:
                url += f"#subdirectory={source['subdirectory']}"
            yield Locked(name, version, f"{name} @ {url}", marker, f"{url} {source.get('requested-revision', '')}")


def _without_choices(marker: str, chosen: dict[str, list[str]]) -> str:
    """Only a lock can ask for `extras` and `dependency_groups` in a marker."""

    def decided(match: re.Match[str]) -> str:
        return _ALWAYS if (canonicalize_name(match[1]) in chosen[match[3]]) != bool(match[2]) else _NEVER

    return re.sub(r"""["']([^"']+)["']\s*(not\s+)?in\s+(extras|dependency_groups)\b""", decided, marker)


def _origin(project: Project, index: str, entry: Table, start: Path) -> Origin | None:
    """None for the public index, in whose place the user may have a mirror."""
    if "://" in index:
        if address_of(index) == address_of(public_index()):
            return project.origin_at(index)
        return project.origin_at(index) or Origin(INDEX, (index,))
    urls = []
    for file in filter(None, [*entry.get("wheels", ()), entry.get("sdist")]):
        url = file.get("url") or Path(os.path.normpath(start / file["path"])).as_uri()
        digest = file.get("hashes", {}).get("sha256")
        urls.append(f"{url}#sha256={digest}" if digest else url)
    return Origin(FILES, tuple(urls)) if urls else None

"""Reads a project's own lock, uv's or a `pylock.toml`, and tells whether it still gives what the project asks for."""

import os
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envaudit.core.errors import StackError, StoreError, UsageError
from envaudit.core.files import reading
from envaudit.stacks.installer import FILES, INDEX, Origin, address_of, name_of, public_index
from envaudit.stacks.project import Project, Table, project_wheel
from envaudit.stacks.resolving import local_line, local_path
from envaudit.stacks.textfile import parse_toml, read_text
from envaudit.stacks.uv import uv

UV_LOCK, PYLOCK = "uv.lock", "pylock.toml"
_OTHER_LOCKS = (
    *(UV_LOCK, "pylock*.toml", "poetry.lock", "pdm.lock", "Pipfile.lock", "pixi.lock", "*conda-lock.y*ml"),
    *("conda-*.lock", "requirements*.lock"),
)
_MOST_BYTES = 64 << 20
_ALWAYS, _NEVER = "python_version >= '0'", "python_version < '0'"


@dataclass(frozen=True)
class LockedPackage:
    name: str
    version: str | None
    requirement: str
    marker: str = ""
    source: str = ""
    """The address that the lock gives, with the branch or tag that was asked for."""
    origin: Origin | None = None
    path: Path | None = None
    """Of local code."""

    @property
    def is_needed(self) -> bool:
        """On this machine."""
        return not self.marker or Marker(self.marker).evaluate()


def _first_unmet(project: Project, extras: list[str], packages: list[LockedPackage]) -> str | None:
    """The first requirement of the project, or of a local package that it needs, which the lock does not meet."""
    locked = {package.name: package for package in packages if package.is_needed}
    overridden = set(map(name_of, project.root.settings.get("override-dependencies", ())))
    overridden |= set(map(name_of, project.root.settings.get("exclude-dependencies", ())))
    overridden.add(canonicalize_name(project.tables.get("project", {}).get("name", "")))
    pending = [(project, extras)]
    for dependent, chosen in pending:  # it grows meanwhile
        for requirement in _requirements(dependent, chosen):
            name = canonicalize_name(requirement.name)
            if name in overridden:
                continue
            package = locked.get(name)
            sources = (source for owner, source in dependent.sources() if owner == name and _holds(source, chosen))
            source = next(sources, {})
            if package is None and _is_virtual(dependent, name, source):
                continue
            if package is None or not _meets(package, requirement, dependent, source):
                return str(requirement)
            if package.path is not None and package.path.is_dir():
                needed = (Project(package.path), sorted(requirement.extras))
                if needed not in pending:
                    pending.append(needed)
    return None


def _requirements(project: Project, extras: list[str]) -> list[Requirement]:
    if project.is_package:
        with zipfile.ZipFile(project_wheel(project.folder)) as wheel:
            name = next(name for name in wheel.namelist() if name.endswith(".dist-info/METADATA"))
            texts = parse_email(wheel.read(name))[0].get("requires_dist", [])
    else:
        about = project.tables.get("project", {})
        texts = list(about.get("dependencies", ()))
        texts += [text for extra in extras for text in about.get("optional-dependencies", {}).get(extra, ())]
    try:
        requirements = [Requirement(text) for text in texts]
    except InvalidRequirement as error:
        raise StackError(f"{project.folder.name} has a dependency that cannot be read: {error}") from error
    settings = [{"extra": extra} for extra in ("", *extras)]
    return [needed for needed in requirements if not needed.marker or any(map(needed.marker.evaluate, settings))]


def _holds(source: Table, extras: list[str]) -> bool:
    if "group" in source or source.get("extra", "") not in ("", *extras):
        return False
    return "marker" not in source or Marker(source["marker"]).evaluate()


def _is_virtual(dependent: Project, name: str, source: Table) -> bool:
    """A local project that is no package, which a lock's export leaves out."""
    members = dependent.root.members if source.get("workspace") else []
    folders = [source["path"]] if "path" in source else members
    virtual = [other for other in map(Project, folders) if not other.is_package]
    return any(canonicalize_name(other.tables.get("project", {}).get("name", "")) == name for other in virtual)


def _meets(package: LockedPackage, requirement: Requirement, dependent: Project, source: Table) -> bool:
    if "path" in source:
        return bool(package.path == source["path"])
    if source.get("workspace"):
        return package.path is not None
    if "git" in source or "url" in source:
        address = address_of((source.get("git") or source["url"]).removeprefix("git+")).partition("://")[2]
        words = [address.removesuffix(".git"), *(source[key] for key in ("rev", "tag", "branch") if key in source)]
        return all(word in unquote(package.source) for word in words)
    if "index" in source and package.source:
        urls = [index["url"] for index in dependent.indexes() if index.get("name") == source["index"]]
        if urls and "://" in package.source and address_of(urls[0]) != address_of(package.source):
            return False
    if requirement.url:
        return "==" not in package.requirement.split()[0]
    return package.version is None or requirement.specifier.contains(package.version, prereleases=True)


@dataclass(frozen=True)
class OwnLock:
    project: Project
    packages: list[LockedPackage]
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
                lines.append(local_line(package.path))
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

    def _released(self) -> list[LockedPackage]:
        return [package for package in self.packages if package.is_needed and "==" in package.requirement.split()[0]]


def _lock_file(project: Project) -> Path | None:
    files = (project.root.folder / UV_LOCK, project.folder / PYLOCK)
    return next((file for file in files if file.is_file()), None)


def read_lock(project: Project, extras: str) -> OwnLock | None:
    file = _lock_file(project)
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
    return OwnLock(project, packages, _first_unmet(project, wanted, packages))


def lock_notes(project: Project, extras: str) -> list[str]:
    """Where the stack is not what a lock of the project says."""
    used, own = _lock_file(project), read_lock(project, extras)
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


def _of_uv(project: Project, lock: Table, extras: list[str]) -> Iterator[LockedPackage]:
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
            yield LockedPackage(local[path]["name"], local[path].get("version"), requirement, marker, path=path)
        elif requirement:
            name, version = name_of(requirement), requirement.partition("==")[2]
            named = (entry for entry in entries if entry["name"] == name)
            entry = next(entry for entry in named if " @ " in line or entry.get("version") == version)
            source = entry["source"]
            origin = None
            if "registry" in source:
                origin = _origin(project, source["registry"], entry, root / source["registry"])
            yield LockedPackage(name, entry.get("version"), requirement, marker, " ".join(source.values()), origin)


def _path_in(source: Table, root: Path) -> Path | None:
    for kind in ("editable", "directory", "virtual", "path"):
        if kind in source:
            return Path(os.path.normpath(root / source[kind]))
    return None


def _of_pylock(project: Project, lock: Table, extras: list[str]) -> Iterator[LockedPackage]:
    groups = lock.get("default-groups", [])
    for entry in lock["packages"]:
        name, version = canonicalize_name(entry["name"]), entry.get("version")
        marker = _without_choices(entry.get("marker", ""), {"extras": extras, "dependency_groups": groups})
        source = entry.get("directory") or entry.get("vcs") or entry.get("archive")
        if source is None:
            origin = _origin(project, entry.get("index", ""), entry, project.folder)
            requirement = f"{name}=={version}" if version else name
            yield LockedPackage(name, version, requirement, marker, entry.get("index", ""), origin)
        elif "vcs" not in entry and "path" in source:
            path = Path(os.path.normpath(project.folder / source["path"] / source.get("subdirectory", "")))
            yield LockedPackage(name, version, name, marker, path=path)
        else:
            url = source.get("url") or (project.folder / source["path"]).as_uri()
            if "vcs" in entry:
                url = f"{source['type']}+{url}@{source['commit-id']}"
            if "subdirectory" in source:
                url += f"#subdirectory={source['subdirectory']}"
            asked = f"{url} {source.get('requested-revision', '')}"
            yield LockedPackage(name, version, f"{name} @ {url}", marker, asked)


def _without_choices(marker: str, chosen: dict[str, list[str]]) -> str:
    """Only a lock can ask for `extras` and `dependency_groups` in a marker."""

    def decided(match: re.Match[str]) -> str:
        return _ALWAYS if (canonicalize_name(match[1]) in chosen[match[3]]) != bool(match[2]) else _NEVER

    return re.sub(r"""["']([^"']+)["']\s*(not\s+)?in\s+(extras|dependency_groups)\b""", decided, marker)


def _origin(project: Project, index: str, entry: Table, start: Path) -> Origin | None:
    """None for the public index, in whose place the user may have a mirror."""
    if "://" in index:
        is_public = address_of(index) == address_of(public_index())
        return project.origin_at(index) or (None if is_public else Origin(INDEX, (index,)))
    urls = []
    for file in filter(None, [*entry.get("wheels", ()), entry.get("sdist")]):
        url = file.get("url") or Path(os.path.normpath(start / file["path"])).as_uri()
        digest = file.get("hashes", {}).get("sha256")
        urls.append(f"{url}#sha256={digest}" if digest else url)
    return Origin(FILES, tuple(urls)) if urls else None

"""A package of a project's lock, and whether the lock still gives what the project asks for."""

import zipfile
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envaudit.core.errors import StackError
from envaudit.stacks.origins import Origin, address_of, name_of
from envaudit.stacks.pyproject import Project, Table
from envaudit.stacks.wheels import project_wheel


@dataclass(frozen=True)
class Locked:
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


def outdated_by(project: Project, extras: list[str], packages: list[Locked]) -> str | None:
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
            sources = [source for owner, source in dependent.sources() if owner == name and _holds(source, chosen)]
            if package is None:
                if sources and _is_virtual(dependent, name, sources[0]):
                    continue
                return str(requirement)
            if not _meets(package, requirement, dependent, sources[0] if sources else {}):
                return str(requirement)
            if package.path is not None and package.path.is_dir():
                needed = (Project(package.path), sorted(requirement.extras))
                pending += [] if needed in pending else [needed]
    return None


def _requirements(project: Project, extras: list[str]) -> list[Requirement]:
    if project.is_package:
        with zipfile.ZipFile(project_wheel(project.folder)) as wheel:
            name = next(name for name in wheel.namelist() if name.endswith(".dist-info/METADATA"))
            texts = BytesHeaderParser().parsebytes(wheel.read(name)).get_all("Requires-Dist", [])
    else:
        about = project.tables.get("project", {})
        texts = list(about.get("dependencies", ()))
        texts += [text for extra in extras for text in about.get("optional-dependencies", {}).get(extra, ())]
    try:
        requirements = [Requirement(text) for text in texts]
    except InvalidRequirement as error:
        raise StackError(f"{project.folder.name} has a dependency that cannot be read: {error}") from error
    return [
        requirement
        for requirement in requirements
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras))
    ]


def _holds(source: Table, extras: list[str]) -> bool:
    if "group" in source or source.get("extra", "") not in ("", *extras):
        return False
    return "marker" not in source or Marker(source["marker"]).evaluate()


def _is_virtual(dependent: Project, name: str, source: Table) -> bool:
    """A local project that is no package, which a lock's export leaves out."""
    folders = [source["path"]] if "path" in source else dependent.root.members if source.get("workspace") else []
    for other in (Project(folder) for folder in folders if folder.is_dir()):
        if canonicalize_name(other.tables.get("project", {}).get("name", "")) == name and not other.is_package:
            return True
    return False


def _meets(package: Locked, requirement: Requirement, dependent: Project, source: Table) -> bool:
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

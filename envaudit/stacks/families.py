"""Families: the stacks that are defined by a folder with a `family.toml` and a lock."""

import re
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from envaudit.core.errors import StackError, UsageError
from envaudit.stacks.textfile import known_keys, read_text, read_toml

DEFAULT_FAMILIES = ("core", "robotics", "minigrid", "pettingzoo")
DEFINITION, LOCK, CATALOG = "family.toml", "requirements.lock", "ids.txt"
RELEASES = "releases"
_PACKAGE = Path(__file__).resolve().parent.parent
IMAGES = _PACKAGE / "images" if (_PACKAGE / "images").is_dir() else _PACKAGE.parent / "images"
_KEYS = ("requirements", "modules", "groups", "standard", "system")


@dataclass(frozen=True)
class Family:
    folder: Path
    requirements: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    """The packages whose environments are the family's own. They are imported to register them."""
    groups: tuple[str, ...] = ()
    """The groups that it lists, in order; empty for all."""
    standard: tuple[str, ...] = ()
    """Its share of the standard suite."""
    system: tuple[str, ...] = ()
    """Debian packages for its image."""

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def lead(self) -> str:
        """The package whose releases are the family's."""
        try:
            return Requirement(self.requirements[0]).name
        except InvalidRequirement as error:
            raise UsageError(f"the first requirement of the family {self.name} names no package: {error}") from error

    def requirements_at(self, version: str | None) -> list[str]:
        """With no version held back, and the lead package at this one."""
        lead, *others = self.requirements
        return [self._at(lead, version), *map(self._at, others)]

    def _at(self, text: str, version: str | None = None) -> str:
        try:
            requirement = Requirement(text)
            requirement.specifier = SpecifierSet(f"=={version}" if version else "")
        except ValueError as error:
            if version:
                raise StackError(f"{text} of the family {self.name} has no release {version}: {error}") from error
            return text  # such as a path
        return str(requirement)

    def release_lock(self, version: str) -> Path:
        return self.folder / RELEASES / f"{version}.lock"

    def locked_releases(self) -> list[str]:
        return [path.stem for path in (self.folder / RELEASES).glob("*.lock")]

    def known_ids(self) -> list[str]:
        """Its registered ids, for finding a target's family without building any."""
        catalog = self.folder / CATALOG
        return read_text(catalog).split() if catalog.is_file() else []


def load_family(folder: Path) -> Family:
    path = folder / DEFINITION
    data = known_keys(read_toml(path), dict.fromkeys(_KEYS, (list,)), str(path))
    for key, value in data.items():
        if not all(isinstance(item, str) for item in value):
            raise UsageError(f"{path}: {key} must be a list of strings")
    if odd := [name for name in data.get("system", ()) if not re.fullmatch(r"[a-z0-9][a-z0-9.+-]*", name)]:
        raise UsageError(f"{path}: {odd[0]!r} is not the name of a Debian package")
    if not data.get("requirements"):
        raise UsageError(f'{path} needs requirements, such as requirements = ["minigrid"]')
    return Family(folder.resolve(), **{key: tuple(value) for key, value in data.items()})


def shipped_families() -> dict[str, Family]:
    """The default families first."""
    names = dict.fromkeys([*DEFAULT_FAMILIES, *sorted(path.parent.name for path in IMAGES.glob(f"*/{DEFINITION}"))])
    return {name: load_family(IMAGES / name) for name in names}

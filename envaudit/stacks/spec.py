"""What a STACK argument means. A family is a stack that is defined by a folder with a `family.toml` and a lock."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from envaudit.core.codec import from_json
from envaudit.core.errors import StackError, UsageError
from envaudit.core.secrets import revealed, without_credentials
from envaudit.core.text import suggestion
from envaudit.stacks.cache import PACKAGE
from envaudit.stacks.git import Revision, find_revision
from envaudit.stacks.pythons import named_python
from envaudit.stacks.textfile import known_keys, read_text, read_toml

DEFAULT_FAMILIES = ("core", "robotics", "minigrid", "pettingzoo")
DEFINITION, LOCK, CATALOG = "family.toml", "requirements.lock", "ids.txt"
RELEASES = "releases"
IMAGES = PACKAGE / "images" if (PACKAGE / "images").is_dir() else PACKAGE.parent / "images"
_KEYS = ("requirements", "modules", "groups", "standard", "system")
_TEXT_KEYS = ("repository", "tag_prefix", "release_python")
LATEST = "latest"
PROJECT_FILES = ("pyproject.toml", "setup.py")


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
    repository: str = ""
    """The web page of the lead package's."""
    tag_prefix: str = "v"
    """What a tag there has before the version."""
    release_python: str = ""
    """The version for which its earlier releases are locked."""

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def lead(self) -> str:
        """The package whose releases are the family's."""
        try:
            return Requirement(self._at(self.requirements[0])).name
        except InvalidRequirement as error:
            raise UsageError(f"the first requirement of the family {self.name} names no package: {error}") from error

    def requirements_at(self, version: str | None) -> list[str]:
        """With no version held back, and the lead package at this one."""
        lead, *others = self.requirements
        return [self._at(lead, version), *map(self._at, others)]

    def _at(self, text: str, version: str | None = None) -> str:
        try:
            # The versions go first, as `Requirement` refuses old forms of them, and a comment after them.
            requirement = Requirement(re.sub(r"^([^;@]*?)\(?[<>=!~][^;]*", r"\1", text))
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
    known: dict[str, tuple[type, ...]] = {**dict.fromkeys(_KEYS, (list,)), **dict.fromkeys(_TEXT_KEYS, (str,))}
    data = known_keys(read_toml(path), known, str(path))
    texts = {key: data.pop(key) for key in list(data) if key not in _KEYS}
    for key, value in data.items():
        if not all(isinstance(item, str) for item in value):
            raise UsageError(f"{path}: {key} must be a list of strings")
    if odd := [name for name in data.get("system", ()) if not re.fullmatch(r"[a-z0-9][a-z0-9.+-]*", name)]:
        raise UsageError(f"{path}: {odd[0]!r} is not the name of a Debian package")
    if not re.fullmatch(r"(3\.\d+)?", texts.get("release_python", "")):
        raise UsageError(f'{path}: give release_python as in "3.11"')
    if not data.get("requirements"):
        raise UsageError(f'{path} needs requirements, such as requirements = ["minigrid"]')
    return from_json(Family, {**data, **texts, "folder": folder.resolve()})


def shipped_families() -> dict[str, Family]:
    """The default families first."""
    names = dict.fromkeys([*DEFAULT_FAMILIES, *sorted(path.parent.name for path in IMAGES.glob(f"*/{DEFINITION}"))])
    return {name: load_family(IMAGES / name) for name in names}


@dataclass(frozen=True)
class StackSpec:
    """A stack as it was asked for. An interpreter is used as it is; the other forms are built."""

    name: str
    interpreter: Path | None = None
    family: Family | None = None
    requirements: tuple[str, ...] = ()
    requirements_file: Path | None = None
    project: Path | None = None
    extras: str = ""
    """Of the project, such as `[box2d,mujoco]`."""
    release: str | None = None
    """Of a family: a version of its lead package, or LATEST."""
    revision: Revision | None = None
    with_torch: bool = False
    with_video: bool = False
    """Its image gets ffmpeg, and its container a GPU where there is one."""
    added: tuple[str, ...] = ()
    """Pinned packages without dependencies, which join its lock unless that has them."""
    python: str | None = None
    """The version that it must have, such as 3.12. Without one, it has envaudit's own, or in Docker the base's."""
    likes_python: str | None = None
    """The version that its packages have wheels for. It gets that where it can be had."""
    lock: str | None = None
    """Where another machine has resolved it already."""


def own_interpreter() -> StackSpec:
    return StackSpec("python", interpreter=Path(sys.executable))


def parse_stack(text: str) -> StackSpec:
    """A stack that was stored with a secret in its address takes that from the caller."""
    text = revealed(text).strip()
    families = shipped_families()
    if text.lower() in families:
        return StackSpec(text.lower(), family=families[text.lower()])
    if not text:
        raise UsageError("--stack is empty; give a family, requirements, a file, a project folder or an interpreter")
    stem, extras = split_extras(text)
    if text.lower().startswith("git:") and not text.lower().startswith("git://"):
        return StackSpec(text, revision=replace(find_revision(stem[4:].strip(), Path.cwd()), extras=extras))
    if extras and re.match(r"[.~]|.*/", stem) and os.path.isdir(folder := os.path.abspath(os.path.expanduser(stem))):
        if (spec := _folder(text, Path(folder))).project is None:
            raise UsageError(f"only a project has extras, and {stem} has no pyproject.toml or setup.py")
        return replace(spec, extras=extras)
    if (match := re.fullmatch(r"([^\s@:=]+)@([\w!+][\w.!+]*|)", text)) and not os.path.exists(text):
        return _release(match[1], match[2].lower(), families)
    path = Path(os.path.abspath(os.path.expanduser(text)))  # not resolved: a virtual environment's python is a link
    if os.path.isdir(path):
        return _folder(text, path)
    if os.path.isfile(path):
        if path.name in ("pyproject.toml", "uv.lock", "pylock.toml"):
            return _folder(text, path.parent)
        if path.suffix == ".whl":
            return StackSpec(text, requirements=(str(path),))
        if os.access(path, os.X_OK) and path.suffix.lower() not in (".txt", ".in", ".lock"):
            return StackSpec(text, interpreter=path)
        return StackSpec(text, requirements_file=path)
    if re.fullmatch(r"python[\d.]*", text) and (found := shutil.which(text)):
        return StackSpec(text, interpreter=Path(found))
    looks_like_path = "/" in text or text.startswith(".") or text.lower().endswith((".txt", ".in", ".lock"))
    if looks_like_path and not re.search(r"[ =<>@]|://", text):
        raise UsageError(f"the stack {text} is not there: no such file or folder.{suggestion(text, families)}")
    python, requirements = named_python(split_requirements(text))
    return StackSpec(re.sub(r"://[^/\s]*@", "://", without_credentials(text)), requirements=requirements, python=python)


def split_extras(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.+?)\s*(\[[\w\s.,-]+\])", text)
    return (match[1], "".join(match[2].split())) if match else (text, "")


def bracketed(extras: Sequence[str]) -> str:
    """Extras as a stack has them."""
    if odd := [name for name in extras if not re.fullmatch(r"[\w.-]+", name)]:
        raise UsageError(f"{odd[0]!r} is not the name of an extra; give them as in --extras box2d,mujoco")
    return f"[{','.join(extras)}]" if extras else ""


def _release(name: str, release: str, families: dict[str, Family]) -> StackSpec:
    family = parse_stack(name).family if name.lower() in families or Path(name, DEFINITION).is_file() else None
    if family is None:
        raise UsageError(
            f"there is no family {name}.{suggestion(name, families)} A package's release is {name}=={release}"
        )
    if release != LATEST and not re.fullmatch(r"v?\d[\w.!+]*", release):
        raise UsageError(f"{name}@{release} names no release; write {name}@1.2.3 or {name}@{LATEST}")
    return release_of(family, release.removeprefix("v"))


def release_of(family: Family, release: str) -> StackSpec:
    python = None if release == LATEST else family.release_python or None
    return StackSpec(f"{family.name}@{release}", family=family, release=release, likes_python=python)


def with_one_python(specs: Sequence[StackSpec]) -> list[StackSpec]:
    """Stacks that are held against each other must not differ in a Python that nobody has asked for."""
    liked = next(filter(None, (spec.python or spec.likes_python for spec in specs)), None)
    has_wheel_of_ours = any(spec.project or spec.revision for spec in specs)  # which is built with our own Python
    return [spec if has_wheel_of_ours else replace(spec, likes_python=spec.likes_python or liked) for spec in specs]


def commit_of(revision: Revision) -> StackSpec:
    return StackSpec(f"git:{revision.short}{revision.extras}", revision=revision)


def split_requirements(text: str) -> tuple[str, ...]:
    """Splits at spaces, except those around an operator or inside extras."""
    text = re.sub(r"\s*([<>=!~]=|[<>,@\[])\s*", r"\1", text)
    words = tuple(word.rstrip(",") for word in re.sub(r"\s+\]", "]", text).split())
    if option := next((word for word in words if word.startswith("-")), None):
        option = without_credentials(option)
        raise UsageError(f"{option} is not a requirement; put options in a requirements file and give that as --stack")
    return words


def _folder(text: str, path: Path) -> StackSpec:
    if (path / DEFINITION).is_file():
        return StackSpec(path.name, family=load_family(path))
    if (path / "pyvenv.cfg").is_file():
        return StackSpec(text, interpreter=path / "bin" / "python")
    if any((path / name).is_file() for name in PROJECT_FILES):
        return StackSpec(text, project=path)
    raise UsageError(f"the folder {text} is no stack: it has no pyproject.toml, setup.py, {DEFINITION} or pyvenv.cfg")

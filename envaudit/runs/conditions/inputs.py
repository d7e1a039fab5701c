"""The user's files that some work has used: their states then and now, and how a stored result names them."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from envaudit.core.accesses import ABSENT, Use, has_module, stamp_of
from envaudit.core.codec import optional
from envaudit.core.target import module_of_file
from envaudit.runs.folder import LEDGER, LOG, RUNS
from envaudit.stacks.cache import cache_folder, content_key

UNSETTLED = "edited during the run"
"""A state that nothing ever has."""
_LARGE_BYTES = 8 << 20
"""The digests of such files are kept between runs, as a model's weights take long to read."""
_UNREADABLE = "unreadable"
_ELSEWHERE = re.compile(r"(.*) \(([0-9a-f]{8})\)")


class Kind(StrEnum):
    FILE = "file"
    LISTING = "listing"
    MODULE = "module"
    """Only those that were absent. One that is there is a file."""


class Input(NamedTuple):
    kind: Kind
    path: Path


@dataclass
class Inputs:
    states: dict[Input, str] = field(default_factory=dict)
    rewritten: set[Input] = field(default_factory=set)
    """Those that the work itself writes to. Each has the state in which it was left."""
    has_own_code: bool = False
    """A module came from the user's folders."""
    unseen: set[Use] = field(default_factory=set)
    """What ran that Python's hooks cannot look into."""
    of_commits: set[str] = field(default_factory=set)
    """What it used of a commit's checkout, by the path there. A listed folder ends with `/`, a module with `.*`."""

    def add(self, other: "Inputs") -> None:
        self.rewritten |= other.rewritten
        self.has_own_code |= other.has_own_code
        self.unseen |= other.unseen
        self.of_commits |= other.of_commits
        for used, state in other.states.items():
            if used not in self.states or used in other.rewritten:
                self.states[used] = state
            elif used not in self.rewritten and contradict(self.states[used], state):
                self.states[used] = UNSETTLED


def is_stamp(state: str) -> bool:
    """Whether it gives a file by its size and time, and not by its content."""
    return " bytes at " in state


def contradict(first: str, second: str) -> bool:
    """A stamp says nothing against a digest."""
    return UNSETTLED in (first, second) or (first != second and is_stamp(first) == is_stamp(second))


def state_of(kind: Kind, path: Path) -> str:
    if kind is Kind.MODULE:
        return "there" if has_module(str(path)) else ABSENT
    stamp = stamp_of(path)
    try:
        if kind is Kind.LISTING and stamp != ABSENT:
            return content_key(*sorted(os.fsencode(entry.name) for entry in path.iterdir() if _is_users(entry)))
        return _digest(path) if is_stamp(stamp) else stamp
    except OSError:
        return _UNREADABLE


def holds(kind: Kind, path: Path, state: str) -> bool:
    return state == (stamp_of(path) if is_stamp(state) else state_of(kind, path))


def _is_users(entry: Path) -> bool:
    """Runs come and go, and so do the files of Python, git and editors."""
    is_passing = entry.name.startswith(".") or entry.name in ("__pycache__", RUNS.parts[0])
    return not (is_passing or os.path.exists(entry / LOG) or os.path.exists(entry / LEDGER))


def _digest(path: Path) -> str:
    status = path.stat()
    if status.st_size < _LARGE_BYTES:
        return _hashed(path)
    identity = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    kept = cache_folder() / "digests" / content_key(os.fsencode(path), repr(identity))
    with suppress(OSError):
        return os.readlink(kept)
    digest = _hashed(path)
    _note(kept, digest)
    return digest


def _note(place: Path, text: str) -> None:
    """As a link, which is made whole or not at all, also by two runs at once."""
    with suppress(OSError):
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(text)


def _hashed(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


@dataclass(frozen=True)
class Code:
    files: dict[str, str] = field(default_factory=dict)
    """The state of each of the user's files by its name. That of a folder's listing ends with a slash."""
    absent_modules: dict[str, str] = field(default_factory=dict)
    """For each folder, the modules that were sought there in vain, with spaces between them."""
    installed: dict[str, str] = field(default_factory=dict)
    """A digest of each package in each stack."""
    builds: dict[str, str] = field(default_factory=dict)
    """The same for what differs between machines that have the same source: compiled code and the import path."""
    of_commits: tuple[str, ...] = optional(())
    """As in `Inputs`."""

    @classmethod
    def of(cls, inputs: Inputs) -> "Code":
        files, absent = {}, defaultdict(list)
        for used, state in sorted(inputs.states.items()):
            if used.kind is Kind.MODULE:
                absent[used.path.parent].append(used.path.name)
            else:
                files[stored_name(used.path) + ("/" if used.kind is Kind.LISTING else "")] = state
        modules = {stored_name(folder): " ".join(names) for folder, names in absent.items()}
        return cls(files, modules, of_commits=tuple(sorted(inputs.of_commits)))

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> dict[str, Any]:
        """Its keys lie among the others of a `meta`, where `files` goes by the name `code`."""
        return {**stored, "files": stored.get("code", {})}

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {"code": fields.pop("files"), **fields}

    def inputs(self) -> tuple[Inputs, list[str]]:
        """Also gives the names of the files that this machine cannot place."""
        inputs, unplaced = Inputs(of_commits=set(self.of_commits)), []
        for name, state in self.files.items():
            if (path := _path_of(name.removesuffix("/"))) is None:
                unplaced.append(name)
            else:
                inputs.states[Input(Kind.LISTING if name.endswith("/") else Kind.FILE, path)] = state
        for name, modules in self.absent_modules.items():
            if (folder := _path_of(name)) is not None:
                inputs.states.update({Input(Kind.MODULE, folder / module): ABSENT for module in modules.split()})
        return inputs, unplaced

    def joined(self, other: "Code") -> "Code":
        absent = {}
        for folder in {**self.absent_modules, **other.absent_modules}:
            names = {name for code in (self, other) for name in code.absent_modules.get(folder, "").split()}
            absent[folder] = " ".join(sorted(names))
        files = dict(sorted({**self.files, **other.files}.items()))
        return Code(files, absent, {**self.installed, **other.installed}, {**self.builds, **other.builds})

    def with_inputs(self, inputs: Inputs) -> "Code":
        return replace(Code.of(inputs), installed=self.installed, builds=self.builds)

    def reinstalled(self, now: "Code") -> list[str]:
        before, after = ({**code.builds, **code.installed} for code in (self, now))
        return [name for name, digest in before.items() if after.get(name, digest) != digest]

    def against(self, other: "Code") -> Iterator[str]:
        """What another machine, or this one at another time, has seen differently."""
        yield from replace(self, builds={}).reinstalled(other)
        for name, state in self.files.items():
            theirs = other.files.get(name, state)
            if UNSETTLED in (state, theirs) or (contradict(state, theirs) and not is_stamp(state)):
                yield name
        for name in other.files:
            folder, file = os.path.split(name.removesuffix("/__init__.py").removesuffix(".py"))
            if name.endswith(".py") and file in self.absent_modules.get(folder or os.curdir, "").split():
                yield name
        ours, others = self._modules_elsewhere(), other._modules_elsewhere()
        for name in ours.keys() & others.keys():
            if ours[name] - others[name] and others[name] - ours[name]:
                yield name

    def _modules_elsewhere(self) -> dict[str, set[str]]:
        """Their digests by their names alone, as two machines may have them in different places."""
        found = defaultdict(set)
        for name, state in self.files.items():
            if (match := _ELSEWHERE.fullmatch(name)) and match[1].endswith(".py"):
                found[match[1]].add(state)
        return found

    def edited(self) -> list[str]:
        """The names of the files, folders and modules that are no longer as it has them."""
        inputs, unplaced = self.inputs()
        return [*(shown(used) for used, state in inputs.states.items() if not holds(*used, state)), *unplaced]

    def edited_here(self, names: Iterable[str]) -> Iterator[str]:
        """Those of these files that this machine has too, with another content."""
        for name in names:
            path, state = _path_of(name), self.files[name]
            if path is not None and os.path.isfile(path) and not is_stamp(state) and state_of(Kind.FILE, path) != state:
                yield name


def shown(used: Input) -> str:
    """For a message."""
    prefixes = {Kind.FILE: "", Kind.LISTING: "the folder ", Kind.MODULE: "the module "}
    return prefixes[used.kind] + stored_name(used.path)


def stored_name(path: Path) -> str:
    """Results are shared, so a folder outside the current one is given by a digest. The cache remembers its place."""
    relative = os.path.relpath(path)
    is_in_home = path.is_relative_to(Path.home()) and not Path.cwd().is_relative_to(Path.home())
    if not (Path(relative).is_relative_to(os.pardir) or is_in_home):
        return relative
    key = content_key(os.fsencode(relative))[:8]
    _note(cache_folder() / "places" / key, relative)
    if path.suffix == ".py":
        return f"{path.relative_to(module_of_file(str(path))[0])} ({key})"
    return f"{'~' if path == Path.home() else path.name} ({key})"


def _path_of(name: str) -> Path | None:
    if (match := _ELSEWHERE.fullmatch(name)) is None:
        return Path(os.path.abspath(name))
    with suppress(OSError):
        return Path(os.path.abspath(os.readlink(cache_folder() / "places" / match[2])))
    return None


def differing(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [name for name in {**before, **after} if before.get(name) != after.get(name)]

"""Tells whether the user's own code is the same as before, where no lock or commit says so."""

import ast
import hashlib
import os
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from envaudit.core.files import reading
from envaudit.core.target import module_of_file, named_file
from envaudit.running.settings import Settings
from envaudit.running.userfiles import visible_files
from envaudit.stacks.cache import content_key
from envaudit.stacks.projects import source_files
from envaudit.stacks.spec import StackSpec

_ENTRY_POINT = re.compile(r"[\w.]+:[\w.]+")


def own_digests(options: Settings, fixed: Collection[Path] = ()) -> list[str]:
    """The resolved paths in `fixed` are left out."""
    return [digest for path, digest in own_files(options).items() if path.resolve() not in fixed]


def code_of(options: Settings, specs: Iterable[StackSpec]) -> str:
    """One digest of all that code, and of how it is run."""
    return content_key(
        repr([options.imports, float(options.budget), float(options.timeout), options.memory_mb]),
        *own_digests(options),
        *_sources(specs),
    )


def own_files(options: Settings, more: Iterable[Path] = ()) -> dict[Path, str]:
    """The digests of `more`, of the files and whole packages that the options name, and of all that these import."""
    folders, names, pending = [Path(each).expanduser() for each in (".", *options.path)], set[str](), list[Path]()

    def add(module: str) -> None:
        if (name := re.split("[.:]", module)[0]).isidentifier() and name not in names:
            names.add(name)
            for folder in folders:
                pending.append(folder / f"{name}.py")
                pending.extend(sorted(file for file in visible_files(folder / name) if file.suffix == ".py"))

    files = list(more)
    for spelling in (*options.targets, *options.imports, *options.all_policies):
        if (file := named_file(spelling)) is None:
            add(spelling)
        else:
            files.append(Path(file).expanduser().absolute())
    for path in files:
        pending.append(path)
        if path.suffix == ".py":
            folder, module = module_of_file(str(path))
            folders.append(Path(folder))
            add(module)
    digests: dict[Path, str] = {}
    for path in filter(Path.is_file, pending):  # it grows meanwhile
        if (absolute := Path(os.path.abspath(path))) in digests:
            continue
        with reading(path), path.open("rb") as stream:  # a model's weights may not fit into memory
            digests[absolute] = hashlib.file_digest(stream, "sha256").hexdigest()[:16]
            for module in _imported(path.read_bytes()) if path.suffix == ".py" else ():
                add(module)
    return digests


def _sources(specs: Iterable[StackSpec]) -> Iterator[bytes]:
    files = (spec.project / name for spec in specs if spec.project for name in source_files(spec.project))
    return (file.read_bytes() for file in files if file.suffix == ".py")


def _imported(source: bytes) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and _ENTRY_POINT.fullmatch(node.value):
            yield node.value

"""Tells whether the user's own code is the same as before, where no lock or commit says so."""

import ast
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
    """Of the files and whole packages in the user's folders that the options name, and of those that these import.

    The resolved paths in `fixed` are left out.
    """
    folders, names, pending = [Path(each).expanduser() for each in (".", *options.path)], set[str](), list[Path]()

    def add(module: str) -> None:
        if (name := re.split("[.:]", module)[0]).isidentifier() and name not in names:
            names.add(name)
            for folder in folders:
                pending.append(folder / f"{name}.py")
                pending.extend(sorted(file for file in visible_files(folder / name) if file.suffix == ".py"))

    for spelling in (*options.targets, *options.imports, *options.all_policies):
        if (file := named_file(spelling)) is None:
            add(spelling)
            continue
        pending.append(path := Path(file).expanduser().absolute())
        if path.suffix == ".py":
            folder, module = module_of_file(str(path))
            folders.append(Path(folder))
            add(module)
    digests = {}
    for path in filter(Path.is_file, pending):  # it grows meanwhile
        with reading(path):
            content = path.read_bytes()
        digests[path.resolve()] = content_key(content)
        for module in _imported(content) if path.suffix == ".py" else ():
            add(module)
    return [digest for path, digest in digests.items() if path not in fixed]


def code_of(options: Settings, specs: Iterable[StackSpec]) -> str:
    """One digest of those files, of the Python in the stacks' project folders, and of how they are run."""
    files = [spec.project / name for spec in specs if spec.project for name in source_files(spec.project)]
    sources = (file.read_bytes() for file in files if file.suffix == ".py")
    return content_key(
        repr([options.imports, float(options.budget), float(options.timeout), options.memory_mb]),
        *own_digests(options),
        *sources,
    )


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

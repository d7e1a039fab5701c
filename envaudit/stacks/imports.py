"""Follows imports through the user's Python files, without running them."""

import ast
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from envaudit.core.files import reading
from envaudit.core.target import module_of_file

_ENTRY_POINT = re.compile(r"([\w.]+):[\w.]+")


def module_files(module: str, folders: Sequence[Path]) -> list[Path]:
    """Those that importing it runs, outermost first, from the first of the folders that has any."""
    for place in folders:
        files = []
        for part in module.split("."):
            place = place / part
            files += [file for file in (place / "__init__.py", place.with_name(f"{part}.py")) if file.is_file()][:1]
        if files:
            return files
    return []


def reached_files(start: Iterable[Path], folders: Sequence[Path], follows: Callable[[Path], bool]) -> list[Path]:
    """`start`, and the files that these import one after another, as far as `follows` agrees."""
    files = list(dict.fromkeys(start))
    seen = set(files)
    for file in files:  # it grows meanwhile
        for imported in _imported_files(file, folders):
            if imported not in seen and follows(imported):
                seen.add(imported)
                files.append(imported)
    return files


def strings_in(file: Path) -> list[str]:
    return [node.value for node in _nodes(file) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _nodes(file: Path) -> list[ast.AST]:
    if file.suffix != ".py" or not file.is_file():
        return []
    with reading(file):
        source = file.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return []


def _imported_modules(file: Path) -> Iterator[tuple[int, str]]:
    """Each with its number of leading dots. Entry points such as `my_pkg.maze:Maze` count too."""
    for node in _nodes(file):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{alias.name}".strip(".")) for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            match = _ENTRY_POINT.fullmatch(node.value)
            if match and all(match[1].split(".")):
                yield 0, match[1]


def _imported_files(file: Path, folders: Sequence[Path]) -> Iterator[Path]:
    package_folder = Path(module_of_file(str(file))[0])
    for level, module in _imported_modules(file):
        if level:
            yield from module_files(module, list(file.parents)[level - 1 : level])
        else:
            yield from module_files(module, [*folders, package_folder])

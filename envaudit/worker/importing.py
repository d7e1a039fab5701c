"""Where the user's folders stand among a stack's packages, so that neither passes for the other."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path

from envaudit.core.files import file_digests, is_native
from envaudit.core.target import Target
from envaudit.worker.failures import Unusable

_VARIABLE = "ENVAUDIT_IMPORT_PATH"
"""It carries the arrangement to a phase that is spawned."""
_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".cu", ".pyx", ".pxd", ".pxi", ".rs", ".f90", ".i")
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "CMakeLists.txt", "meson.build", ".gitignore")
_NOT_SOURCES = ("build", "_skbuild", "target", "node_modules")


def arrange(first: list[str], last: list[str]) -> None:
    """An interpreter has the working directory at the end of `first`, and a built stack has it in `last`."""
    own, is_built = list(sys.path), bool(last)
    if first and not is_built and _is_installed_with_more(first[-1], own):
        first, last = first[:-1], first[-1:]
    sys.path[:] = [*first, *own, *last]
    os.environ[_VARIABLE] = json.dumps([first, own, last, is_built])
    _finder()


def reach(target: Target) -> None:
    """Lets a target that was given as a file be imported. Its neighbours hide no `--path` and no built package."""
    finder = _finder()
    if target.folder is None:
        return
    finder.named[target.package] = target.folder
    if target.folder not in sys.path:
        working = finder.last or finder.first[-1:]
        position = sys.path.index(working[0]) if working and working[0] in sys.path else 0
        sys.path.insert(position, target.folder)


def is_from_named_file(module: object, target: Target) -> bool:
    """Or from the stack's copy of that very file, which the environment may have imported already."""
    loaded = Path(getattr(module, "__file__", None) or "")
    stem = Path(target.folder or "", *target.module.split("."))
    if target.folder is None or loaded.parent in (stem.parent, stem):
        return True
    named = stem.with_suffix(".py")
    return loaded.is_file() and named.is_file() and loaded.read_bytes() == named.read_bytes()


def installed_place(name: str) -> Path | None:
    """Of a top-level module or package, as the stack has it without the user's folders."""
    finder, path = _finder(), list(sys.path)
    sys.path[:] = finder.own
    try:
        return place_of(importlib.util.find_spec(name))
    except (ImportError, ValueError):
        return None
    finally:
        sys.path[:] = path


def place_of(spec: ModuleSpec | None) -> Path | None:
    if spec is None or not spec.has_location or spec.origin is None:
        return None
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)


def _is_installed_with_more(folder: str, own: list[str]) -> bool:
    """As after `pip install .` of a package with an extension: the same code is installed, and only there it runs."""
    twins = []
    with contextlib.suppress(OSError):
        for entry in Path(folder).iterdir():
            if (entry.suffix == ".py" or os.path.isfile(entry / "__init__.py")) and (twin := _twin(entry, own)):
                twins.append(twin)
        return any(twin.missing_products() for twin in twins) and all(twin.is_current() for twin in twins)
    return False


def _twin(source: Path, own: list[str]) -> Twin | None:
    installed = place_of(PathFinder.find_spec(source.stem, own))
    return None if installed is None or installed.samefile(source) else Twin(source, installed)


class _Finder:
    """Finds a named file where it was named, and lends a package in the user's folders what its build makes."""

    def __init__(self, first: list[str], own: list[str], last: list[str], is_built: bool) -> None:
        self.first, self.own, self.last, self._is_built = first, own, last, is_built
        self.named: dict[str, str] = {}
        self._twins: dict[str, Twin] = {}

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        top, _, rest = name.partition(".")
        if rest:
            return self._lent(self._twins[top], name, path) if top in self._twins else None
        spec = PathFinder.find_spec(name, [self.named[name]] if name in self.named else self.first)
        source = place_of(spec)
        twin = _twin(source, self.own) if source is not None and source.is_dir() else None
        if twin is not None:
            if not self._is_built and twin.missing_products():
                twin.require_usable_build()
            self._twins[name] = twin
        return spec if name in self.named else None

    def _lent(self, twin: Twin, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, [str(twin.installed.joinpath(*name.split(".")[1:-1]))])
        file = place_of(spec)
        if file is None or file.is_dir() or not twin.is_product(file.relative_to(twin.installed).as_posix()):
            return None
        ours = place_of(PathFinder.find_spec(name, path))
        # Beside a built stack, an extension that lies among the sources is what an earlier build left.
        return spec if ours is None or (self._is_built and ours.suffix != ".py") else None


@functools.cache
def _finder() -> _Finder:
    arrangement = os.environ.get(_VARIABLE)
    finder = _Finder(*json.loads(arrangement)) if arrangement else _Finder([], list(sys.path), [], False)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    return finder


@dataclass(frozen=True)
class Twin:
    """A package that lies in the user's folder as source, and is installed with what its build makes."""

    source: Path
    installed: Path

    def is_product(self, name: str) -> bool:
        """Whether the build made the installed file at this path below the package. Else it was once a source."""
        file = self.installed / name
        if is_native(name) or name.endswith(("_pb2.py", "_pb2_grpc.py")):
            return True
        if any(is_native(wrapped.name) for wrapped in file.parent.glob(f"_{file.stem}.*")):  # by SWIG
            return True
        recipes = [self.source.parent / recipe for recipe in _BUILD_FILES]
        mentions = (f"/{file.name}", f"\n{file.name}", f'"{file.name}', f"'{file.name}")
        texts = ["\n" + recipe.read_text(errors="replace") for recipe in recipes if recipe.is_file()]
        return file.name != "__init__.py" and any(mention in text for text in texts for mention in mentions)

    def missing_products(self) -> list[str]:
        """Those that the source lacks."""
        names = [file.relative_to(self.installed).as_posix() for file in self.installed.rglob("*")]
        code = [name for name in names if name.endswith(".py") or is_native(name)]
        return [name for name in code if not (self.source / name).exists() and self.is_product(name)]

    def is_current(self) -> bool:
        """Whether the installed package is what installing the source again would give."""
        ours, theirs = file_digests(self.source), file_digests(self.installed)
        products = self.missing_products()
        modules = [name for name in {*ours, *theirs} if name.endswith(".py") and name not in products]
        compared = [*modules, *(ours.keys() & theirs.keys())]
        return all(ours.get(name) == theirs.get(name) for name in compared) and self._newer_source() is None

    def require_usable_build(self) -> None:
        """The source can borrow installed modules, but no library that it loads by its path."""
        name, advice = self.source.name, "install it again, as with `pip install .`"
        if (edited := self._newer_source()) is not None:
            raise Unusable(f"{edited} has changed since {name} was compiled and installed; {advice}")
        tagged = tuple(suffix for suffix in EXTENSION_SUFFIXES if suffix != ".so")
        for product in self.missing_products():
            if is_native(product) and not product.endswith(tagged):
                raise Unusable(f"only the installed {name} has {product}; {advice}, and name it by its module")

    def _newer_source(self) -> str | None:
        built = [(self.installed / name).stat().st_mtime for name in self.missing_products() if is_native(name)]
        if not built:
            return None
        for parent, folders, names in os.walk(self.source.parent):
            if "pyvenv.cfg" in names:
                folders.clear()
                continue
            folders[:] = [name for name in folders if name not in _NOT_SOURCES and not name.startswith(".")]
            for file in (Path(parent, name) for name in names if name.endswith(_NATIVE_SOURCES)):
                if file.is_file() and file.stat().st_mtime > max(built):
                    return file.relative_to(self.source.parent).as_posix()
        return None

"""A package that lies in the user's folder as source, and is installed with what its build makes."""

from __future__ import annotations

import os
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from envaudit.core.sources import file_digests, is_native
from envaudit.worker.failures import Unusable

_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".cu", ".pyx", ".pxd", ".pxi", ".rs", ".f90", ".i")
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "CMakeLists.txt", "meson.build", ".gitignore")
_NOT_SOURCES = ("build", "_skbuild", "target", "node_modules")


@dataclass(frozen=True)
class Twin:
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

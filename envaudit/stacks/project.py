"""A project's folder: where its `pyproject.toml` takes dependencies from, which files are source, and its wheel."""

import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from packaging.utils import canonicalize_name

from envaudit.core.errors import StackError, UsageError
from envaudit.core.text import texts_in
from envaudit.stacks.cache import cached_folder, content_key
from envaudit.stacks.installer import FLAT, INDEX, Origin, address_of, name_of
from envaudit.stacks.textfile import read_toml
from envaudit.stacks.uv import BASE_PYTHON, uv

PYPROJECT = "pyproject.toml"
Table = dict[str, Any]
MAX_BYTES = 2 << 30
NEVER_SOURCE = ("__pycache__", "node_modules", ".git", ".hg", ".tox", ".nox")
MARKS_OF_RESULTS = ("run-log.txt", ".envaudit-claim")
"""Of a folder that one of our commands writes to."""
_LEFTOVER_FOLDER = re.compile(r".*\.egg-info|\.eggs|_skbuild|\.pdm-build|\.mesonpy-.*|\.py-build-cmake_cache")
_SETUPTOOLS_OUTPUT = re.compile(r"lib|(lib|temp|bdist)\.[\w.-]+|scripts-\d\.\d+")
_MARKS_OF_OUTPUT = ("CMakeCache.txt", "CACHEDIR.TAG", "meson-private")
_EXTENSION = re.compile(r"(\w+)\.(cpython-[\w-]+|abi3)\.so")
_NO_PART_OF_IT = {"conftest", "docs", "examples", "scripts", "setup", "test", "tests"}
"""A careless wheel holds these too."""
_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs", ".f90")


@dataclass(frozen=True)
class Project:
    folder: Path

    @cached_property
    def tables(self) -> Table:
        return self._read(PYPROJECT)

    @cached_property
    def settings(self) -> Table:
        """uv's."""
        return {**self.tables.get("tool", {}).get("uv", {}), **self._read("uv.toml")}

    def _read(self, name: str) -> Table:
        try:
            return read_toml(self.folder / name) if (self.folder / name).is_file() else {}
        except UsageError as error:  # a commit with such a file is one that cannot be installed
            raise StackError(f"building {self.folder.name} failed: {error}") from error

    @cached_property
    def root(self) -> "Project":
        """That of its workspace, or else itself."""
        if "workspace" not in self.settings:
            above = next((Project(parent) for parent in self.folder.parents if (parent / PYPROJECT).is_file()), None)
            if above is not None and self.folder in above.members:
                return above
        return self

    @cached_property
    def members(self) -> list[Path]:
        workspace = self.settings.get("workspace", {})

        def matching(key: str) -> set[Path]:
            patterns = [os.path.normpath(pattern) for pattern in workspace.get(key, ())]
            return {path for pattern in patterns if pattern != "." for path in self.folder.glob(pattern)}

        return sorted(path for path in matching("members") - matching("exclude") if (path / PYPROJECT).is_file())

    @property
    def is_package(self) -> bool:
        """Else only its dependencies are installed."""
        is_bare_root = "workspace" in self.settings and not {"project", "build-system"} & set(self.tables)
        return bool(self.settings.get("package", not is_bare_root))

    def sources(self) -> Iterator[tuple[str, Table]]:
        """By package, with absolute paths. A member has those of its workspace, unless it gives its own."""
        declared = {}
        for owner in (self.root, self):
            for name, given in owner.settings.get("sources", {}).items():
                declared[canonicalize_name(name)] = owner, given
        for package, (owner, given) in declared.items():
            for source in given if isinstance(given, list) else [given]:
                if "path" in source:
                    source = {**source, "path": Path(os.path.normpath(owner.folder / source["path"]))}
                yield package, source

    def indexes(self) -> list[Table]:
        """Each with an absolute `url`, which holds the credentials that uv's variables give for its name."""
        found = []
        for owner in dict.fromkeys((self, self.root)):
            settings = owner.settings
            given = [*settings.get("index", ()), *({"url": url} for url in settings.get("extra-index-url", ()))]
            given += [{"url": url, "format": "flat"} for url in settings.get("find-links", ())]
            given += owner.indexes_of_other_tools()
            if "index-url" in settings:
                given.append({"url": settings["index-url"], "default": True})
            for index in given:
                url = index.get("url", "")
                if "://" not in url:
                    url = Path(os.path.normpath(owner.folder / url)).as_uri()
                found.append({**index, "url": _with_login(url, index.get("name", ""))})
        return found

    def indexes_of_other_tools(self) -> list[Table]:
        """Poetry's and PDM's, which uv does not read."""
        tools = self.tables.get("tool", {})
        indexes = []
        for source in (*tools.get("poetry", {}).get("source", ()), *tools.get("pdm", {}).get("source", ())):
            if "url" in source and source.get("name", "").lower() != "pypi":
                kind = "flat" if source.get("type") == "find_links" else "simple"
                url = _with_login(os.path.expandvars(source["url"]), source.get("name", ""))
                indexes.append({"name": source.get("name", ""), "url": url, "format": kind})
        return indexes

    def origin_at(self, url: str) -> Origin | None:
        """The index of its own that has this address."""
        for index in self.indexes():
            if address_of(index["url"]) == address_of(url):
                return Origin(FLAT if index.get("format") == "flat" else INDEX, (index["url"],))
        return None

    def with_logins(self, line: str) -> str:
        """A lock leaves out the logins that the project gives for its hosts."""
        given = [index["url"] for index in self.indexes()] + list(texts_in([self.tables, self.root.tables]))
        for scheme, login, host in re.findall(r"(https?://)([^/\s]+@)([^/\s]+/)", " ".join(given)):
            line = line.replace(scheme + host, scheme + login + host)
        return line


def _with_login(url: str, index_name: str) -> str:
    prefix = "UV_INDEX_" + "".join(letter if letter.isalnum() else "_" for letter in index_name.upper())
    user, password = (quote(os.environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD"))
    parts = urlsplit(url)
    if not (user or password):
        return url
    return parts._replace(netloc=f"{user}:{password}@{parts.netloc.rpartition('@')[2]}").geturl()


def project_name(folder: Path) -> str | None:
    """Empty where only running its `setup.py` would tell, and None for a folder that only holds settings."""
    unnamed = "" if (folder / "setup.py").is_file() or (folder / "setup.cfg").is_file() else None
    try:
        tables = read_toml(folder / PYPROJECT)
    except UsageError:
        return unnamed
    about = tables.get("project") or tables.get("tool", {}).get("poetry", {})
    return canonicalize_name(str(about["name"])) if "name" in about else unnamed


def project_wheel(folder: Path, python: str = BASE_PYTHON) -> Path:
    """The wheel's path holds a digest of the sources, so an edit gives a new lock and a new stack."""
    folder = folder.resolve()
    files = source_files(folder)
    if sum((folder / file).stat().st_size for file in files) > MAX_BYTES:
        raise UsageError(f"{folder} holds over {MAX_BYTES >> 30} GB that git does not ignore; give a wheel as --stack")
    tools, indexes = _build_sources(Project(folder))
    digests = (content_key(os.fsencode(file), (folder / file).read_bytes()) for file in files)
    key = content_key(python, *tools, *digests)

    def build(output: Path) -> None:
        with tempfile.TemporaryDirectory(dir=output) as temporary:
            scratch = Path(temporary)
            copy = scratch / "source" / folder.name
            copy.mkdir(parents=True)
            for file in files:
                (copy / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(folder / file, copy / file)  # with their times, by which a build tells what is stale
            if (folder / ".git").exists():
                (copy / ".git").symlink_to(folder / ".git")  # for versions that come from tags
            # setuptools packs whatever lies in its build folder, wherever the project has put that.
            (scratch / "setup.cfg").write_text(f"[build]\nbuild_base = {str(scratch / 'build').replace('%', '%%')}\n")
            variables = {"DIST_EXTRA_CONFIG": str(scratch / "setup.cfg")}
            if indexes:
                variables["UV_INDEX"] = " ".join([*indexes, *os.environ.get("UV_INDEX", "").split()])
            # --no-sources leaves pyproject.toml to the backend. uv itself refuses some that pip takes.
            options = ["--wheel", "--no-sources", "--python", python, "-o", str(output)]
            if tools:
                (scratch / "tools.txt").write_text("\n".join(tools))
                options += ["--build-constraints", str(scratch / "tools.txt")]
            uv("build", *options, copy, variables=variables, doing=f"building {folder.name}")

    return next(cached_folder("wheels", key, build).glob("*.whl"))


def project_modules(project: Project) -> tuple[str, ...]:
    """The top-level modules and packages of its wheel, and of those of its workspace if it has none itself."""
    packages = [project] if project.is_package else list(map(Project, project.members))
    names: set[str] = set()
    for package in filter(lambda package: package.is_package, packages):
        with zipfile.ZipFile(project_wheel(package.folder)) as wheel:
            names.update(re.split(r"[/.]", name)[0] for name in wheel.namelist() if name.endswith((".py", ".so")))
    return tuple(sorted(name for name in names - _NO_PART_OF_IT if name.isidentifier()))


def _build_sources(project: Project) -> tuple[list[str], list[str]]:
    """The sources of what its build requires: requirements with an address, and indexes."""
    required = set(map(name_of, project.tables.get("build-system", {}).get("requires", ())))
    tools, indexes = [], []
    for name, source in project.sources():
        if name not in required:
            continue
        if source.get("workspace"):
            members = (path for path in project.root.members if project_name(path) == name)
            source = {"path": next(members, project.root.folder)}
        inner = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
        if "path" in source:
            path = source["path"]
            tools.append(f"{name} @ {(project_wheel(path) if path.is_dir() else path).as_uri()}")
        elif "git" in source:
            revision = "".join(f"@{source[key]}" for key in ("rev", "tag", "branch") if key in source)
            tools.append(f"{name} @ git+{source['git'].removeprefix('git+')}{revision}{inner}")
        elif "url" in source:
            tools.append(f"{name} @ {source['url']}{inner}")
        else:
            indexes += [index["url"] for index in project.indexes() if index.get("name") == source.get("index")]
    return tools, indexes


def source_files(folder: Path) -> list[str]:
    files = [file for file in _git_files(folder) or walked_files(folder) if (folder / file).is_file()]

    @cache
    def is_output(inner: Path) -> bool:
        return inner != Path() and (is_output(inner.parent) or _is_build_output(folder / inner))

    files = [file for file in files if not (Path(file).name in MARKS_OF_RESULTS or is_output(Path(file).parent))]
    compiles = any(file.endswith(_NATIVE_SOURCES) for file in files)
    return sorted(file for file in files if not _is_made_in_place(folder / file, folder, compiles))


def _is_build_output(folder: Path) -> bool:
    """Told by what it holds, also where it was committed. A `build` folder of scripts is source."""
    if any((folder / mark).exists() for mark in MARKS_OF_RESULTS):
        return not (folder.name == "src" or (folder / "__init__.py").exists())
    if _LEFTOVER_FOLDER.fullmatch(folder.name) or any((folder / mark).exists() for mark in _MARKS_OF_OUTPUT):
        return True
    in_build = folder.parent.name == "build" and not (folder.parent / "__init__.py").exists()
    return in_build and _SETUPTOOLS_OUTPUT.fullmatch(folder.name) is not None


def _is_made_in_place(file: Path, project: Path, compiles: bool) -> bool:
    """A binary whose source is not in the project is one that it ships."""
    if extension := _EXTENSION.fullmatch(file.name):
        return compiles or file.with_name(f"{extension[1]}.py").exists()
    if file.suffix == ".o":
        return any(file.with_suffix(suffix).exists() for suffix in _NATIVE_SOURCES)
    if file.suffix in (".c", ".cpp") and file.with_suffix(".pyx").exists() and (project / "pyproject.toml").exists():
        has_cython = b"cython" in (project / "pyproject.toml").read_bytes().lower()
        return has_cython and file.read_bytes().startswith(b"/* Generated by Cython")
    return False


def _git_files(folder: Path) -> list[str]:
    command = ["git", "-C", str(folder), "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.run(command, capture_output=True).stdout if shutil.which("git") else b""
    files = []
    for name in filter(None, map(os.fsdecode, listed.split(b"\0"))):
        if (folder / name).is_dir():  # a submodule or a link
            files += [os.path.join(name, inner) for inner in walked_files(folder / name)]
        elif not set(Path(name).parts) & set(NEVER_SOURCE):
            files.append(name)
    return files


def walked_files(folder: Path) -> list[str]:
    files = []
    for parent, folders, names in os.walk(folder):
        if "pyvenv.cfg" in names:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name not in NEVER_SOURCE and not name.endswith(".egg-info")]
        files += [os.path.relpath(os.path.join(parent, name), folder) for name in names if name != ".git"]
    return files

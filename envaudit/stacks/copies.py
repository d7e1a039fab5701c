"""Keeps one copy of a project from passing for another: that of a stack, the user's own, and an installed one."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from envaudit.core.errors import UsageError
from envaudit.core.sources import file_digests, hold_other_code
from envaudit.core.target import module_of_file
from envaudit.stacks.imports import module_files, reached_files, strings_in
from envaudit.stacks.pyproject import Project, project_name
from envaudit.stacks.runtime import Workspace
from envaudit.stacks.spec import PROJECT_FILES

_IN_ANY_PROJECT = ("setup.py", "conftest.py", "noxfile.py", "tests/__init__.py", "test/__init__.py")


def workspace_of(
    project: Path, users: Workspace, policies: Sequence[Path], modules: Sequence[str], texts: Sequence[str]
) -> Workspace:
    """The project's own files and folders stand in for those of the copy. What only the user has stays theirs.

    `texts` are those of the arguments. Where one of them, or one in the user's own factory, names a file that the
    project lacks, the working directory stays the user's.
    """
    copies = {}
    for file in users.files:
        copy = _counterpart(file, project)
        if copy is None or file.suffix != ".py":
            continue
        package = _counterpart(_top_of(file), project)
        is_in_package = package is not None and package.is_dir()
        if is_in_package or (copy.is_file() and file not in policies):
            copies[file] = copy
    folder, paths = _folder_in(users.folder, project), [_folder_in(path, project) for path in users.paths]
    factories = [file for file in users.files if file not in copies]
    for module in modules:
        if not module_files(module, [folder]):
            factories += module_files(module, [users.folder])
    texts = [*texts, *(text for file in factories for text in strings_in(file))]
    if any(os.path.isfile(users.folder / text) and not os.path.exists(folder / text) for text in texts):
        folder = users.folder
    behind = [users.folder, *users.paths]
    if not Project(project).is_package:
        behind.insert(0, project)
    return replace(
        users,
        folder=folder,
        paths=tuple(paths),
        files=tuple(copies.get(file, file) for file in users.files),
        copies=tuple(copies.items()),
        behind=tuple(path for path in behind if path not in (folder, *paths)),
    )


def _top_of(file: Path) -> Path:
    folder, module = module_of_file(str(file))
    return Path(folder, module.partition(".")[0])


def _folder_in(folder: Path, project: Path) -> Path:
    copy = _counterpart(folder, project)
    return copy if copy is not None and copy.is_dir() else folder


def _counterpart(path: Path, project: Path) -> Path | None:
    """Its place in the project, if it lies in another folder with a project of that name."""
    for folder in (path, *path.parents):
        if any((folder / name).is_file() for name in PROJECT_FILES):
            if folder.samefile(project):
                return None
            if _are_one_project(folder, project):
                return project / path.relative_to(folder)
    return None


def _are_one_project(one: Path, other: Path) -> bool:
    """By their names, or where a `setup.py` hides one, by a module that both have."""
    names = {project_name(one), project_name(other)}
    if None in names:
        return False
    return bool(_modules_of(one) & _modules_of(other)) if "" in names else len(names) == 1


def _modules_of(project: Path) -> set[Path]:
    files = (file for pattern in ("*.py", "*/__init__.py", "src/*/__init__.py") for file in project.glob(pattern))
    return {file.relative_to(project) for file in files} - set(map(Path, _IN_ANY_PROJECT))


def require_current_install(workspace: Workspace, modules: Sequence[str]) -> None:
    """A package at the top of the working directory is imported from there, but one below `src` is not."""
    source = workspace.folder / "src"
    if not source.is_dir() or source in workspace.paths:
        return
    folders = [*workspace.paths, workspace.folder, source]
    start = [*workspace.files, *(file for module in modules for file in module_files(module, folders))]
    files = [file for file in reached_files(start, folders, lambda _: True) if file.is_relative_to(source)]
    names = {file.relative_to(source).parts[0] for file in files}
    names -= {file.relative_to(source).parts[0] for file in workspace.files if file.is_relative_to(source)}
    for distribution in metadata.distributions() if names else ():
        if json.loads(distribution.read_text("direct_url.json") or "{}").get("url") != workspace.folder.as_uri():
            continue
        for name in sorted(names):
            installed = Path(str(distribution.locate_file(name)))
            if installed.exists() and hold_other_code(file_digests(source / name), file_digests(installed)):
                raise UsageError(
                    f"src/{name} has changed since it was installed, so the edit would not be judged. "
                    "Install it again, or give --path src or --stack ."
                )

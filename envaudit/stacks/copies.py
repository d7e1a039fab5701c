"""Keeps one copy of a project from passing for another: a commit's, a stack's, the user's own, and an installed one."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path

from envaudit.core.errors import StackError, UsageError
from envaudit.core.files import file_digests, hold_other_code
from envaudit.core.target import module_of_file
from envaudit.stacks.cache import scratch_folder
from envaudit.stacks.git import Revision, git
from envaudit.stacks.imports import module_files, reached_files, strings_in
from envaudit.stacks.project import Project, project_name, walked_files
from envaudit.stacks.runtime import Workspace
from envaudit.stacks.spec import PROJECT_FILES, StackSpec

_IN_ANY_PROJECT = ("setup.py", "conftest.py", "noxfile.py", "tests/__init__.py", "test/__init__.py")


@dataclass(frozen=True)
class Checkout:
    revision: Revision
    tree: Path
    spec: StackSpec
    """With what is to be installed."""

    def workspace(
        self, users: Workspace, policies: Sequence[Path], modules: Sequence[str] = (), texts: Sequence[str] = ()
    ) -> Workspace:
        """The user's folders as they were at the commit, so that no code of today passes for that of the commit.

        Only what the user names is copied in, with what it imports: policies that the commit lacks, and the files,
        `modules` and files among the arguments' `texts` that git does not track. A commit that forgot a file lacks it.
        """
        folders = [*users.paths, users.folder]
        data = [users.folder / text for text in texts if not os.path.isabs(text)]
        named = [*users.files, *filter(os.path.isfile, data)]
        named += [file for module in modules for file in module_files(module, folders)]
        paths = [self._place(path) if self._is_tracked(path) else path for path in users.paths]
        tools = self._with_imports([file for file in named if not self._is_tracked(file)], folders, only_untracked=True)
        self._copy_in([*tools, *self._with_imports(policies, folders, only_untracked=False)])
        files = tuple(map(self._place, users.files))
        for folder in (self._place(users.folder), *paths, *(file.parent for file in files)):
            folder.mkdir(parents=True, exist_ok=True)
        moved = (self.revision.repository, self.tree)
        return Workspace(self._place(users.folder), tuple(paths), files, moved, users.output)

    def _with_imports(self, named: Sequence[Path], folders: Sequence[Path], only_untracked: bool) -> list[Path]:
        def is_lacking(file: Path) -> bool:
            # A package's marker is the commit's to have, where it has the folder.
            return not os.path.lexists(self._place(file.parent if file.name == "__init__.py" else file))

        def is_helper(file: Path) -> bool:
            is_in_project = self._place(_top_of(file)).is_dir()
            if is_in_project and file.parent not in [tool.parent for tool in start]:
                return False
            return is_lacking(file) and not (only_untracked and self._is_tracked(file))

        start = [file for file in named if is_lacking(file) or self._place(file) == file]
        files = reached_files(start, folders, is_helper)
        for package in [file.parent for file in files if file.name == "__init__.py"]:
            files += [package / name for name in walked_files(package) if name.endswith(".py")]
        return files

    def _copy_in(self, files: Sequence[Path]) -> None:
        """git is told to ignore them, which keeps them out of the project's wheel."""
        ignored = self.tree / ".git" / "info" / "exclude"
        ignored.parent.mkdir(exist_ok=True)
        for file in files:
            copy = self._place(file)
            if file.is_file() and not os.path.lexists(copy):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
                pattern = re.sub(r"([^\w/])", r"\\\1", copy.relative_to(self.tree).as_posix())
                with ignored.open("ab") as stream:
                    stream.write(os.fsencode(f"\n/{pattern}\n"))

    def _place(self, path: Path) -> Path:
        return Workspace(self.tree, moved=(self.revision.repository, self.tree)).place(path)

    def _is_tracked(self, path: Path) -> bool:
        """Today. A folder is if a file in it is, and a file of a submodule is too."""
        return path.resolve() in self._tracked

    @cached_property
    def _tracked(self) -> set[Path]:
        repository = self.revision.repository
        names = git(repository, "ls-files", "-z", "--recurse-submodules").split("\0")
        places = {place for name in names if name for place in (Path(name), *Path(name).parents)}
        return {repository / place for place in places}


@contextmanager
def checked_out(spec: StackSpec) -> Iterator[Checkout]:
    """A clone that borrows the repository's objects. Unlike `git worktree`, it leaves no entry there."""
    revision = spec.revision
    assert revision is not None
    with scratch_folder() as scratch:
        # It lies as deep as the repository, so that a path which leads out of it has a place.
        above = ["_"] * (len(revision.repository.parts) - 2)
        tree = scratch.joinpath(*above, revision.repository.name or "project")
        git(scratch, "clone", "--quiet", "--shared", "--no-checkout", revision.repository, tree)
        objects = git(revision.repository, "rev-parse", "--git-path", "objects").removesuffix("\n")
        alternates = tree / ".git" / "objects" / "info" / "alternates"  # of a shallow repository, git borrows nothing
        alternates.write_bytes(os.fsencode(revision.repository / objects) + b"\n")
        git(tree, "checkout", "--quiet", "--detach", revision.commit)
        if (tree / ".gitmodules").is_file():
            git(tree, "submodule", "update", "--quiet", "--init", "--recursive")
        spec = _installable(spec, tree, Path(revision.prefix), revision.extras)
        if spec.project is not None:
            _link_neighbours(Project(spec.project), revision.repository, tree, scratch)
        yield Checkout(revision, tree, spec)


def _installable(spec: StackSpec, tree: Path, prefix: Path, extras: str) -> StackSpec:
    for folder in (tree / inner for inner in (prefix, *prefix.parents)):
        if any((folder / name).is_file() for name in PROJECT_FILES):
            return replace(spec, project=folder, extras=extras)
        if (folder / "requirements.txt").is_file():
            return replace(spec, requirements_file=folder / "requirements.txt")
    raise StackError(f"{spec.name} has no pyproject.toml, setup.py or requirements.txt to say what it needs")


def _link_neighbours(project: Project, repository: Path, tree: Path, scratch: Path) -> None:
    """A source such as `../engine` is in no commit, so it is the folder as it is today."""
    projects = list(dict.fromkeys([project, *map(Project, project.root.members)]))
    for dependent in projects:  # it grows meanwhile
        for path in (source["path"] for _, source in dependent.sources() if "path" in source):
            if path.is_relative_to(scratch) and not (path.is_relative_to(tree) or os.path.lexists(path)):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(os.path.normpath(repository / os.path.relpath(path, tree)))
            if path.is_dir() and Project(path) not in projects:
                projects.append(Project(path))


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
    folder, paths = _folder_in(users.folder, project), tuple(_folder_in(path, project) for path in users.paths)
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
    behind = [path for path in behind if path not in (folder, *paths)]
    files = tuple(copies.get(file, file) for file in users.files)
    return replace(users, folder=folder, paths=paths, files=files, copies=tuple(copies.items()), behind=tuple(behind))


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

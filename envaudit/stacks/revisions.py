"""The stack of a commit: a disposable checkout that stands in for the user's, which is never touched."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from envaudit.core.errors import StackError
from envaudit.stacks.cache import scratch_folder
from envaudit.stacks.git import Revision, git
from envaudit.stacks.projects import project_requirement
from envaudit.stacks.runtime import Workspace
from envaudit.stacks.spec import PROJECT_FILES, StackSpec


@dataclass(frozen=True)
class Checkout:
    revision: Revision
    tree: Path
    spec: StackSpec
    """With what is to be installed."""

    def workspace(self, users: Workspace, tools: Sequence[Path]) -> Workspace:
        """The user's folders as they were at the commit, so that no code of today passes for that of the commit.

        Python files that git does not track, and `tools`, are copied in where the commit has none of their name.
        """
        repository = self.revision.repository
        place = replace(users, moved=(repository, self.tree)).place
        untracked = git(repository, "ls-files", "-z", "--others", "--exclude-standard", "*.py").split("\0")
        named = [file for file in users.files if place(file) != file and not self._is_tracked(file)]
        for file in (*(repository / name for name in untracked if name), *named, *tools):
            if file.is_file() and place(file) != file and not os.path.lexists(place(file)):
                place(file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, place(file))
        paths = [place(path) if place(path) == path or self._is_tracked(path) else path for path in users.paths]
        files = tuple(map(place, users.files))
        for folder in (place(users.folder), *paths, *(file.parent for file in files)):
            folder.mkdir(parents=True, exist_ok=True)
        return Workspace(place(users.folder), tuple(paths), files, (repository, self.tree), users.output)

    def _is_tracked(self, path: Path) -> bool:
        return bool(git(self.revision.repository, "ls-files", "--", f":(literal){path.resolve()}"))


@contextmanager
def checked_out(spec: StackSpec) -> Iterator[Checkout]:
    """A clone that borrows the repository's objects. Unlike `git worktree`, it leaves no entry there."""
    revision = spec.revision
    assert revision is not None
    with scratch_folder() as scratch:
        tree = scratch / (revision.repository.name or "project")
        git(scratch, "clone", "--quiet", "--shared", "--no-checkout", revision.repository, tree)
        objects = git(revision.repository, "rev-parse", "--git-path", "objects").removesuffix("\n")
        alternates = tree / ".git" / "objects" / "info" / "alternates"  # of a shallow repository, git borrows nothing
        alternates.write_bytes(os.fsencode(revision.repository / objects) + b"\n")
        git(tree, "checkout", "--quiet", "--detach", revision.commit)
        if (tree / ".gitmodules").is_file():
            git(tree, "submodule", "update", "--quiet", "--init", "--recursive")
        yield Checkout(revision, tree, _installable(spec, tree, Path(revision.prefix), revision.extras))


def _installable(spec: StackSpec, tree: Path, prefix: Path, extras: str) -> StackSpec:
    for folder in (tree / each for each in (prefix, *prefix.parents)):
        if any((folder / name).is_file() for name in PROJECT_FILES):
            return replace(spec, requirements=(project_requirement(folder, extras),))
        if (folder / "requirements.txt").is_file():
            return replace(spec, requirements_file=folder / "requirements.txt")
    raise StackError(f"{spec.name} has no pyproject.toml, setup.py or requirements.txt to say what it needs")

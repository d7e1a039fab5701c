"""Calls git, and finds commits."""

import os
import re
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from envaudit.core.errors import StackError, UsageError
from envaudit.core.text import one_line
from envaudit.stacks.cache import content_key

_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")
"""Set inside a hook, where they would point a command on our checkout at the user's."""


@dataclass(frozen=True)
class Revision:
    repository: Path
    commit: str
    prefix: str = ""
    """The folder of the repository from which the project is sought."""
    extras: str = field(default="", compare=False)
    """Those of the project to install, such as `[box2d,mujoco]`."""

    @property
    def short(self) -> str:
        return self.commit[:10]

    def show(self, form: str) -> str:
        """`form` is a format of `git log`."""
        return one_line(git(self.repository, "log", "-1", "--no-show-signature", f"--format={form}", self.commit))

    def depth(self) -> int:
        return int(git(self.repository, "rev-list", "--count", self.commit))

    def parents(self) -> list["Revision"]:
        return [replace(self, commit=commit) for commit in self.show("%P").split()]

    def since(self, older: "Revision") -> list["Revision"]:
        """Along first parents, oldest first, without `older`."""
        commits = git(self.repository, "rev-list", "--first-parent", "--reverse", f"{older.commit}..{self.commit}")
        return [replace(self, commit=commit) for commit in commits.split()]

    def lineage(self) -> set[str]:
        """The commit and its first parents, all the way back."""
        return set(git(self.repository, "rev-list", "--first-parent", self.commit).split())

    def has(self, commit: str) -> bool:
        """Whether that is this commit, or comes before it. One that this clone lacks does not."""
        try:
            git(self.repository, "merge-base", "--is-ancestor", "--end-of-options", commit, self.commit)
        except StackError:
            return False
        return True

    def text_of(self, file: str) -> str:
        """Empty if the commit has no such file."""
        try:
            return git(self.repository, "cat-file", "blob", f"{self.commit}:{file}")
        except StackError:
            return ""

    def changed_files(self, older: "Revision") -> dict[str, bool]:
        """Each with whether both commits have it."""
        words = git(self.repository, "diff-tree", "-r", "-z", "--name-status", older.commit, self.commit).split("\0")
        return {name: status == "M" for status, name in zip(words[::2], words[1::2], strict=False)}

    def edit_since(self, older: "Revision", without: str) -> str:
        """A digest of the changed lines, which a rebase or a squash keeps. Empty if only the file `without` differs.

        `git patch-id` passes over indentation, which in Python is code.
        """
        files = ("--", f":(top,literal,exclude){without}")
        patch = git(self.repository, "diff-tree", "-r", "-p", "--binary", older.commit, self.commit, *files)
        return patch and content_key(os.fsencode(re.sub(r"(?m)^(index|@@) .*\n", "", patch)))[:12]


def tags_of(repository: Path) -> dict[str, str]:
    """By commit. Of several, the longest name says most, as `v1.2.0` does beside `v1`."""
    listed = git(repository, "for-each-ref", "--format=%(refname:strip=2) %(objectname) %(*objectname)", "refs/tags")
    found = sorted((line.split() for line in listed.splitlines()), key=lambda words: len(words[0]))
    return {words[-1]: one_line(words[0]) for words in found}


def web_address(repository: Path) -> str:
    """The page of the remote `origin`, without any login. Empty if it is on no web host."""
    try:
        address = git(repository, "config", "remote.origin.url").strip()
        parts = urlsplit(re.sub(r"^([\w.-]+@[\w.-]+):/?", r"ssh://\1/", address))
        port = f":{parts.port}" if parts.port and parts.scheme == "https" else ""
    except (StackError, ValueError):
        return ""
    if parts.scheme not in ("https", "ssh") or not parts.hostname:
        return ""
    return f"https://{parts.hostname}{port}{parts.path.rstrip('/').removesuffix('.git')}"


def git(folder: Path, *arguments: str | Path, stdin: bytes = b"") -> str:
    inherited = {name: value for name, value in os.environ.items() if name not in _REDIRECTIONS}
    environment = {**inherited, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
    command = ["git", "-C", str(folder), "-c", f"core.hooksPath={os.devnull}", *map(str, arguments)]
    try:
        done = subprocess.run(command, capture_output=True, env=environment, input=stdin)
    except FileNotFoundError as error:
        raise StackError("git is not installed") from error
    if done.returncode:
        raise StackError(f"git {arguments[0]} failed: {one_line(os.fsdecode(done.stderr))}")
    return os.fsdecode(done.stdout)


def find_revision(name: str, folder: Path) -> Revision:
    try:
        repository = Path(git(folder, "rev-parse", "--show-toplevel").removesuffix("\n")).resolve()
    except StackError as error:
        raise UsageError(f"git:{name} needs the current folder to be in a repository: {error}") from error
    try:
        commit = git(repository, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").strip()
    except StackError as error:
        hint = "a shallow clone needs `git fetch --unshallow` first"
        raise UsageError(f"this repository has no commit {name!r}; {hint}") from error
    return Revision(repository, commit, str(folder.resolve().relative_to(repository)))

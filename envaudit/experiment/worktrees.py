"""Makes a disposable git worktree with a patch applied. It is there whole, or not at all."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envaudit.core.codec import to_json
from envaudit.core.errors import StackError, UsageError
from envaudit.core.files import editing, write_atomically, writing
from envaudit.experiment.patches import Edit, diff_of, plan_changes
from envaudit.hooks.evidence import MARK, SCHEMA
from envaudit.stacks.cache import scratch_folder
from envaudit.stacks.git import Revision, find_revision, git


@dataclass(frozen=True)
class Mark:
    """What a patched worktree says of itself, in the file that `record_episode` reads."""

    schema: int
    commit: str
    diff_sha256: str | None
    files: list[str]


def revision_of(repository: Path, name: str) -> Revision:
    try:
        git(repository, "rev-parse", "--show-toplevel")
    except StackError as error:
        raise UsageError(f"{repository} is not the checkout of a git repository: {error}") from error
    revision = find_revision(name, repository)
    if (revision.repository / MARK).exists():
        raise UsageError(f"{repository} is already patched, by `envaudit instrument`; give the original repository")
    return revision


def require_outside(revision: Revision, out: Path) -> None:
    """A worktree inside the checkout would change it, unless git ignores that place."""
    if out.resolve().is_relative_to(revision.repository):
        try:
            git(revision.repository, "check-ignore", "--quiet", "--", f"{out.resolve()}/")
        except StackError as error:
            raise UsageError(f"{out} is inside the checkout, which must not change; give another --out") from error


def preview(revision: Revision, edits: Sequence[Edit]) -> tuple[Mark, bytes]:
    with scratch_folder() as scratch:
        try:
            return instrument(revision, edits, scratch / "tree")
        finally:
            remove_worktree(revision.repository, scratch / "tree")


def instrument(revision: Revision, edits: Sequence[Edit], out: Path) -> tuple[Mark, bytes]:
    """Also returns the diff."""
    out = out.absolute()
    made = [folder for folder in out.parents if not folder.exists()]
    with editing(out), writing(out):
        if os.path.lexists(out) and (out.is_symlink() or not out.is_dir() or any(out.iterdir())):
            reason = "is already patched" if (out / MARK).exists() else "is there already"
            raise UsageError(f"{out} {reason}; remove it (git worktree remove --force), or give another --out")
        was_there, is_added = out.exists(), False
        try:
            # --force takes over the entry of an earlier worktree at this place, whose folder was deleted.
            git(revision.repository, "worktree", "add", "--quiet", "--force", "--detach", out, revision.commit)
            is_added = True
            if os.path.lexists(out / MARK):
                raise UsageError(f"the commit {revision.short} is already patched: it holds {MARK}")
            changes = plan_changes(out, edits)
            for change in changes:
                (out / change.file).write_bytes(change.content)
            diff = diff_of(changes)
            digest = hashlib.sha256(diff).hexdigest() if changes else None
            mark = Mark(SCHEMA, revision.commit, digest, [change.file for change in changes])
            write_atomically(out / MARK, json.dumps(to_json(mark), indent=1) + "\n")
        except BaseException:
            if is_added or (out / ".git").exists():  # else the entry at this place is the user's, and locked
                remove_worktree(revision.repository, out)
            with contextlib.suppress(OSError):
                if was_there:
                    out.mkdir(exist_ok=True)
                for folder in made:
                    folder.rmdir()
            raise
    return mark, diff


def remove_worktree(repository: Path, tree: Path) -> None:
    """Only this one's entry goes; `git worktree prune` would take the user's stale ones too."""
    shutil.rmtree(tree, ignore_errors=True)
    with contextlib.suppress(StackError):
        git(repository, "worktree", "remove", "--force", "--force", tree)

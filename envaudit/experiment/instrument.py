"""Reads a patch, plans its edits in memory, and applies them to a disposable git worktree.

Whatever is in doubt is refused. A worktree is there whole, or not at all.
"""

import contextlib
import difflib
import hashlib
import io
import itertools
import json
import os
import re
import shutil
import tomllib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envaudit.core.codec import to_json
from envaudit.core.errors import StackError, UsageError
from envaudit.core.files import as_text, editing, write_atomically, writing
from envaudit.core.text import counted, one_line
from envaudit.hooks import MARK, SCHEMA
from envaudit.stacks.cache import scratch_folder
from envaudit.stacks.git import Revision, find_revision, git
from envaudit.stacks.textfile import known_keys, read_toml

MOST_FILE_BYTES, MOST_EDITS = 16 << 20, 1000
_WAYS = ("replace", "before", "after")
_NEWLINE = r"(?:\r\n|(?<!\r)\n|\r(?!\n))"
_NOT_UTF8 = re.compile(r"[\udc80-\udcff]|\A(.*\n)?\s*#.*coding[:=]\s*+(?!utf-?8)", re.IGNORECASE)
"""A byte that could not be decoded, or the declaration of another encoding."""
_LISTED_MATCHES = 10


@dataclass(frozen=True)
class Edit:
    number: int
    file: str
    anchor: str
    way: str
    text: str

    def refusal(self, reason: str) -> UsageError:
        anchor = self.anchor if len(self.anchor) <= 200 else self.anchor[:200] + "..."
        return UsageError(f"edit {self.number}, in {one_line(self.file)}, at the anchor {anchor!r}: {reason}")


@dataclass(frozen=True)
class Change:
    file: str
    """Inside the tree, with links resolved."""
    old: str
    new: str


def load_patch(path: Path) -> list[Edit]:
    tables = known_keys(read_toml(path), {"edit": (list,)}, str(path)).get("edit", [])
    if not 1 <= len(tables) <= MOST_EDITS:
        raise UsageError(f"{path} needs from 1 to {MOST_EDITS} [[edit]] tables, each with a file and an anchor")
    edits = []
    for number, table in enumerate(tables, 1):
        where = f"{path}: edit {number}"
        table = known_keys(table, dict.fromkeys(("file", "anchor", *_WAYS), (str,)), where)
        ways = [way for way in _WAYS if way in table]
        if not (table.get("file") and table.get("anchor") and len(ways) == 1):
            raise UsageError(f"{where} needs a file, an anchor that is not empty, and just one of {', '.join(_WAYS)}")
        edits.append(Edit(number, table["file"], table["anchor"], ways[0], table[ways[0]]))
    return edits


def plan_changes(tree: Path, edits: Sequence[Edit]) -> list[Change]:
    """Anchors are sought in the files as they are, so no edit depends on another."""
    by_file: dict[Path, list[Edit]] = {}
    for edit in edits:
        by_file.setdefault(_located(tree.resolve(), edit), []).append(edit)
    changes = []
    for path, own in sorted(by_file.items()):
        old = new = path.read_bytes().decode(errors="surrogateescape")
        for edit in own:
            if not (edit.anchor + edit.text).isascii() and _NOT_UTF8.search(old):
                raise edit.refusal("the file is not in UTF-8, so the anchor and the new text must be ASCII")
        splices = sorted((_splice(old, edit) for edit in own), key=lambda splice: (*splice[:2], splice[3].number))
        for (_, end, _, earlier), (start, _, _, later) in itertools.pairwise(splices):
            if start < end:
                raise later.refusal(f"it overlaps edit {earlier.number}")
        for start, end, text, _ in reversed(splices):
            new = new[:start] + text + new[end:]
        changes.append(Change(path.relative_to(tree.resolve()).as_posix(), old, new))
        _require_compiling(changes[-1], own)
    return changes


def _located(tree: Path, edit: Edit) -> Path:
    try:
        path = (tree / edit.file).resolve()
        if Path(edit.file).is_absolute() or not path.is_relative_to(tree):
            raise edit.refusal("the path, or a link in it, leaves the tree")
        if ".git" in (part.lower() for part in path.relative_to(tree).parts):
            raise edit.refusal("git's own files cannot be patched")
        if not path.is_file():
            raise edit.refusal("the commit has no such file")
        if path.stat().st_size > MOST_FILE_BYTES:
            raise edit.refusal(f"the file is larger than the limit of {MOST_FILE_BYTES >> 20} MB")
    except (OSError, RuntimeError, ValueError) as error:  # a loop of links, or a name that no file can have
        raise edit.refusal("the commit has no such file") from error
    return path


def _pattern(text: str) -> str:
    """Literal, but any line ending stands for any other."""
    return _NEWLINE.join(map(re.escape, re.split(_NEWLINE, text)))


def _spans(text: str, content: str) -> list[tuple[int, int]]:
    """Also of matches that overlap."""
    return [match.span(1) for match in re.finditer(f"(?=({_pattern(text)}))", content)]


def _splice(content: str, edit: Edit) -> tuple[int, int, str, Edit]:
    """What goes from where to where."""
    matches = _spans(edit.anchor, content)
    if len(matches) != 1:
        lines = [str(len(re.findall(_NEWLINE, content[:start])) + 1) for start, _ in matches[:_LISTED_MATCHES]]
        if len(matches) > _LISTED_MATCHES:
            lines.append("...")
        where = f" (lines {', '.join(lines)})" if matches else ""
        raise edit.refusal(f"it has {len(matches)} matches{where}, and must have exactly 1")
    ((start, end),) = matches
    whole = {"replace": edit.text, "before": edit.text + edit.anchor, "after": edit.anchor + edit.text}[edit.way]
    if _pattern(whole) == _pattern(edit.anchor):
        raise edit.refusal("it changes nothing")
    if any(first <= start and end <= last for first, last in _spans(whole, content)):
        raise edit.refusal("it has 1 match, but the tree is already patched: the new text is there")
    ending = re.compile(_NEWLINE).search(content, start) or re.search(_NEWLINE, content)
    text = re.sub(_NEWLINE, ending[0] if ending else "\n", edit.text)
    return end if edit.way == "after" else start, start if edit.way == "before" else end, text, edit


def _require_compiling(change: Change, edits: Sequence[Edit]) -> None:
    """Python must compile. JSON and TOML must parse if they did before."""
    suffix = Path(change.file).suffix.lower()
    is_python = suffix in (".py", ".pyi", ".pyw") or bool(re.match(r"#!.*python", change.old))

    def problem(text: str) -> str | None:
        content = text.encode(errors="surrogateescape")
        try:
            with warnings.catch_warnings(action="ignore"):
                if is_python:
                    compile(content, change.file, "exec", dont_inherit=True)
                elif suffix in (".json", ".toml"):
                    saved = as_text(io.BytesIO(content), errors="surrogateescape").read()
                    (json if suffix == ".json" else tomllib).loads(saved)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return f"{type(error).__name__}: {one_line(error)}"
        return None

    if (after := problem(change.new)) and (not (before := problem(change.old)) or is_python):
        others = f" and {counted(len(edits) - 1, 'other edit')}" if len(edits) > 1 else ""
        cause = "; it did not before either, so run envaudit with a Python that reads it" if before else ""
        raise edits[0].refusal(f"with this{others}, the file does not compile ({after}){cause}")


def diff_of(changes: Sequence[Change]) -> bytes:
    """As `git apply` takes it."""
    lines = []
    for change in changes:
        old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (change.old, change.new))
        for line in difflib.unified_diff(old, new, f"a/{change.file}", f"b/{change.file}"):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines).encode(errors="surrogateescape")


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
                (out / change.file).write_bytes(change.new.encode(errors="surrogateescape"))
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

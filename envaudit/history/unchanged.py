"""Tells whether a commit needs measuring, or whether an earlier commit's results hold for it too."""

import os
import re
import zipfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from packaging.utils import parse_wheel_filename

from envaudit.audit.results import Run
from envaudit.core.codec import from_json
from envaudit.core.errors import StackError
from envaudit.core.secrets import without_credentials
from envaudit.history.results import Release
from envaudit.runs.conditions.inputs import Code
from envaudit.stacks.cache import content_key
from envaudit.stacks.copies import checked_out
from envaudit.stacks.git import Revision, git
from envaudit.stacks.locks import lock_of
from envaudit.stacks.resolving import local_path
from envaudit.stacks.spec import StackSpec

_MOST_STAMP_BYTES = 4096


def build_of(spec: StackSpec) -> str:
    """A digest of all that a commit installs today. Empty if it cannot be installed."""
    try:
        with checked_out(spec) as checkout:
            tracked = {PurePosixPath(name).name for name in git(checkout.tree, "ls-files", "-z").split("\0")}
            return content_key(*(_digest_of(line, tracked) for line in lock_of(checkout.spec).splitlines()))
    except StackError:
        return ""


def _digest_of(line: str, tracked: Collection[str]) -> str:
    """Of a line of a lock. A wheel's metadata holds the README, and its version may hold the commit."""
    path = local_path(re.sub(r"^[\w.-]+\[.*?\] @ ", "", line.partition("  #")[0]), Path.cwd())
    if path is None or path.suffix != ".whl":
        return without_credentials(line)
    version, parts = str(parse_wheel_filename(path.name)[1]).encode(), []
    with zipfile.ZipFile(path) as wheel:
        for name in sorted(wheel.namelist()):
            top, _, rest = name.partition("/")
            if top.endswith(".dist-info") and rest != "entry_points.txt":
                continue
            content, file = wheel.read(name), PurePosixPath(name).name
            is_generated = file.endswith(".py") and file not in tracked and len(content) <= _MOST_STAMP_BYTES
            place = rest if top.endswith((".dist-info", ".data")) else name
            parts.append(content_key(os.fsencode(place), b"" if is_generated and version in content else content))
    return content_key(*parts)


def is_unchanged(base: Release, audits: Sequence[Run], revision: Revision, build: str, own_file: str) -> bool:
    """It installs the same as `base`, and has changed no file of the checkout that the base's plays have used.

    `own_file` is the name of one of ours, which no environment looks for.
    """
    has_played = all(run.meta["finished"] and "replay" in run.meta["protocol"]["phases"] for run in audits)
    if not (build and build == base.build and audits and has_played):
        return False
    used = {name for run in audits for name in from_json(Code, run.meta).of_commits}
    changed = revision.changed_files(replace(revision, commit=str(base.commit)))
    paths = {PurePosixPath(name): is_kept for name, is_kept in changed.items()}
    return not any(_touches(path, is_kept, used) for path, is_kept in paths.items() if path.name != own_file)


def _touches(path: PurePosixPath, is_kept: bool, used: set[str]) -> bool:
    """A file that comes or goes also changes what its folders list, and what an import finds."""
    if str(path) in used or any(name.startswith(f"{path}/") for name in used):  # the latter is a submodule
        return True
    if is_kept:
        return False
    places = [path, *path.parents[:-1]]
    modules = {f"{place.with_name(place.name.partition('.')[0] or place.name)}.*" for place in places}
    return bool(used & {*modules, *map(str, places), *(f"{folder}/" for folder in path.parents)})

"""The line of releases or commits that a history follows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from envaudit.core.errors import StackError, UsageError
from envaudit.core.text import clean, counted, suggestion
from envaudit.history.results import Release
from envaudit.runs.shards import Shard
from envaudit.stacks.cache import content_key
from envaudit.stacks.git import Revision, find_revision
from envaudit.stacks.installer import split_origin
from envaudit.stacks.locks import lock_of
from envaudit.stacks.resolving import release_time, releases_between
from envaudit.stacks.spec import DEFINITION, Family, parse_stack, release_of, shipped_families, split_extras
from envaudit.stacks.textfile import read_text

DEFAULT_RELEASES = 6
"""Of a family that has no locks of releases."""
MOST_COMMITS = 500


@dataclass(frozen=True)
class Line:
    name: str
    releases: tuple[Release, ...]
    family: Family | None = None
    extras: str = ""

    def stack_of(self, release: Release) -> str:
        return f"{self.family.folder}@{release.name}" if self.family else f"git:{release.commit}{self.extras}"


def parse_line(text: str, versions: Sequence[str]) -> Line:
    """A family, or `OLD..NEW`: those commits, and the one before the first."""
    text = text.strip()
    if text.lower() in shipped_families() or Path(text, DEFINITION).is_file():
        family = parse_stack(text).family
        assert family is not None
        versions = versions or family.locked_releases() or releases_between(family.lead, "0")[-DEFAULT_RELEASES:]
        if not versions:
            raise UsageError(f"the index lists no release of {family.lead}")
        releases = [family_release(family, version.removeprefix("v")) for version in versions]
        return Line(family.name, oldest_first(releases), family)
    stem, extras = split_extras(text)
    old, dots, new = stem.removeprefix("git:").partition("..")
    if not (dots and old) or new.startswith("."):
        hint = suggestion(text, shipped_families())
        raise UsageError(f"{text} is neither a family nor a range of commits, such as main~10..main.{hint}")
    if versions:
        raise UsageError("--releases is for a family; a range names its commits itself")
    first, last = (find_revision(name.removeprefix("git:") or "HEAD", Path.cwd()) for name in (old, new))
    if not 0 < len(later := last.since(first)) <= MOST_COMMITS:
        raise UsageError(f"{text} holds {len(later)} commits; give from 1 to {MOST_COMMITS}, the older end first")
    # Where OLD has moved on since NEW branched off, the line starts where they part.
    return Line(first.repository.name, tuple(map(_commit, [*later[0].parents()[:1], *later])), extras=extras)


def stretch_of(line: Line, shard: Shard) -> tuple[Line, dict[str, Any]]:
    """Releases in a row, so that a shard builds few stacks. Two shards share the release at which they meet."""
    steps = max(1, len(line.releases) - 1)
    if shard.count > steps:
        raise UsageError(f"{line.name} has {counted(steps, 'step')} between releases, too few for {shard.count} shards")
    releases = line.releases[steps * (shard.index - 1) // shard.count : steps * shard.index // shard.count + 1]
    return replace(line, releases=releases), shard.describe([release.key for release in line.releases])


def oldest_first(releases: Sequence[Release]) -> tuple[Release, ...]:
    """By version and not by date, as an old line can get a late release. Of two with one name, the later stays."""
    distinct = list({release.name: release for release in releases}.values())
    distinct.sort(key=lambda release: (release.depth, Version("0" if release.commit else release.name)))
    return tuple(distinct)


def family_release(family: Family, version: str) -> Release:
    try:
        Version(version)
    except InvalidVersion as error:
        raise UsageError(f"{version} is not a version of {family.lead}; give ones such as 1.2.3") from error
    committed = family.release_lock(version)
    dated = re.search(r"^#.* (\d{4}-\d\d-\d\d)", read_text(committed), re.MULTILINE) if committed.is_file() else None
    release = Release(version, dated[1] if dated else "", content_key(version))
    try:
        if not committed.is_file():
            release = replace(release, date=release_time(family.lead, version).date().isoformat())
        lock = lock_of(release_of(family, version))
    except StackError as error:
        if not release.date and "no version of" in " ".join(str(error).split()):
            raise UsageError(f"the index has no release {version} of {family.lead}") from error
        return replace(release, problem=clean(error, 600))
    # An index's address may hold a password, and a history is made to be shared.
    requirements = [split_origin(line)[0] for line in lock.splitlines()]
    public = "".join(f"{line}\n" for line in requirements if "://" not in line)
    return replace(release, digest=content_key(public), lock=public)


def _commit(revision: Revision) -> Release:
    date, _, subject = revision.show("%cs %s").partition(" ")
    return Release(revision.short, date, revision.commit, "", revision.commit, subject, revision.depth())

"""The line of releases or commits that a history follows."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from envaudit.core.errors import StackError, UsageError
from envaudit.core.target import is_glob, version_span
from envaudit.core.text import clean, counted, suggestion
from envaudit.history.results import History, Release
from envaudit.runs.shards import Shard
from envaudit.stacks.cache import content_key
from envaudit.stacks.git import Revision, find_revision, git, tags_of
from envaudit.stacks.installer import split_origin
from envaudit.stacks.locks import lock_of
from envaudit.stacks.resolving import release_time, releases_between
from envaudit.stacks.spec import DEFINITION, Family, parse_stack, release_of, shipped_families, split_extras
from envaudit.stacks.textfile import read_text

DEFAULT_RELEASES = 6
"""Of a repository's tags, and of a family that has no locks of releases."""
FIRST_TAGS = 3
"""A history that finds its own commits begins with so many tags."""
MOST_COMMITS = 500
TAGS = "tags"
JUDGED_FROM, NEXT_FROM, PLANNED = "judged_from", "next_from", "planned_commits"
"""In the meta of such a history: the commit from which its last call judged, that from which a call with new commits
will, and the commits of a call that has not ended."""


@dataclass(frozen=True)
class Line:
    name: str
    releases: tuple[Release, ...]
    family: Family | None = None
    extras: str = ""
    tip: Revision | None = None
    """Where only the last commit is given, and the history says which others are due."""

    def stack_of(self, release: Release) -> str:
        return f"{self.family.folder}@{release.name}" if self.family else f"git:{release.commit}{self.extras}"


def is_target(text: str) -> bool:
    """Of the first argument, which is one where the line is left out."""
    if text.startswith("git:") or Path(text, DEFINITION).is_file():
        return False
    stem = split_extras(text)[0]
    if ".." in stem and ":" not in stem:
        return False
    if ":" not in stem and version_span(stem):  # such as the tag `envs-v1`
        with contextlib.suppress(UsageError):
            return not find_revision(stem, Path.cwd())
    return ":" in stem or is_glob(stem) or version_span(stem) is not None


def parse_line(text: str, versions: Sequence[str], extras: str = "") -> Line:
    """A family; `tags`; `OLD..NEW`, which is those commits and the one before the first; or the last commit alone."""
    text = text.strip()
    if text.lower() in shipped_families() or Path(text, DEFINITION).is_file():
        return _of_family(text, versions)
    stem, own_extras = split_extras(text)
    old, dots, new = (part.removeprefix("git:") for part in stem.partition(".."))
    name = new if dots else old
    try:
        last = find_revision("HEAD" if name in ("", TAGS) else name, Path.cwd())
    except UsageError as error:
        if dots or stem in (TAGS, "HEAD"):
            raise
        hint = suggestion(text, shipped_families())
        raise UsageError(f"{text} is no family, commit or range of commits, such as main~10..main.{hint}") from error
    line = Line(last.repository.name, (), extras=own_extras or extras)
    if versions:
        if dots:
            raise UsageError("give --releases or a range of commits, not both")
        named = sorted({find_revision(name, Path.cwd()) for name in versions}, key=Revision.depth)
        if len(_chain(named)) < len(named):
            raise UsageError("the commits of --releases lie on different branches; each must come from the one before")
        return replace(line, releases=_releases(named))
    if stem == TAGS:
        if not (tagged := _tagged(last, DEFAULT_RELEASES)):
            raise UsageError("no tag leads up to HEAD; a shallow clone needs `git fetch --unshallow --tags` first")
        return replace(line, releases=_releases(tagged))
    if not (dots and old):
        return replace(line, releases=_releases([last]), tip=last)
    if not 0 < len(later := last.since(find_revision(old, Path.cwd()))) <= MOST_COMMITS:
        raise UsageError(f"{text} holds {len(later)} commits; give from 1 to {MOST_COMMITS}, the older end first")
    # Where OLD has moved on since NEW branched off, the line starts where they part.
    return replace(line, releases=_releases([*later[0].parents()[:1], *later]))


def _of_family(text: str, versions: Sequence[str]) -> Line:
    family = parse_stack(text).family
    assert family is not None
    versions = versions or family.locked_releases() or releases_between(family.lead, "0")[-DEFAULT_RELEASES:]
    if not versions:
        raise UsageError(f"the index lists no release of {family.lead}")
    releases = [family_release(family, version.removeprefix("v")) for version in versions]
    return Line(family.name, oldest_first(releases), family)


def continued(line: Line, history: History) -> tuple[Line, Release]:
    """The commits that are due on the way to the line's tip, and the one from which they are judged."""
    tip = line.tip
    assert tip is not None
    planned = _releases([replace(tip, commit=commit) for commit in history.meta.get(PLANNED, ()) if tip.has(commit)])
    known = [
        release for release in oldest_first([*planned, *history.releases]) if release.depth <= line.releases[0].depth
    ]
    if not known:
        tagged = _tagged(tip, FIRST_TAGS)
        earlier = [revision for revision in tagged if revision != tip] or tip.parents()[:1]
        releases = _releases([*earlier, tip])
        return replace(line, releases=releases), releases[-2:][0]
    last = replace(tip, commit=str(known[-1].commit))
    # After a pull that merged, the first parents lead past the last commit, and those do not come from it.
    descendants = git(tip.repository, "rev-list", "--ancestry-path", f"{last.commit}..{tip.commit}").split()
    later = _releases([revision for revision in tip.since(last) if revision.commit in descendants][-MOST_COMMITS:])
    installed = [release for release in known if release.problem is None] or known
    wanted = history.meta.get(NEXT_FROM if later else JUDGED_FROM)
    start = next((one for one in known if one.commit == wanted), installed[-1] if later else installed[-2:][0])
    depth = min(release.depth for release in (start, *planned))
    return replace(line, releases=(*(one for one in known if one.depth >= depth), *later)), start


def _tagged(tip: Revision, most: int) -> list[Revision]:
    """The last that lead up to it. Where some are versions, the others and pre-releases are left out."""
    tags = tags_of(tip.repository)
    commits = [
        commit for commit in git(tip.repository, "rev-list", "--topo-order", tip.commit).split() if commit in tags
    ]
    commits = [commit for commit in commits if re.fullmatch(r"\D*\d+(\.\d+)+(\.post\d+)?", tags[commit])] or commits
    return _chain([replace(tip, commit=commit) for commit in reversed(commits[: 4 * most])])[-most:]


def _chain(revisions: Sequence[Revision]) -> list[Revision]:
    """Without those from which the next does not come."""
    chain: list[Revision] = []
    for revision in reversed(revisions):
        if not chain or chain[0].has(revision.commit):
            chain.insert(0, revision)
    return chain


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


def _releases(revisions: Sequence[Revision]) -> tuple[Release, ...]:
    releases = []
    for revision in revisions:
        seconds, date, subject = f"{revision.show('%ct %cs %s')} ".split(" ", 2)
        release = Release(revision.short, date, revision.commit, "", revision.commit, subject.strip(), revision.depth())
        releases.append(replace(release, seconds=int(seconds)))
    return tuple(releases)

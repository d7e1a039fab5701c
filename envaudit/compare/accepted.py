"""The file of changes that are meant, and which faults of a comparison it covers.

An entry must survive a rebase, a squash merge and another machine, and must not cover a later change. So it names no
commit that a comparison has to have. A change of behaviour is known again by the digests of what both sides did, or
by the edit that made it. A cost has no digest, so it is covered only where its edit arrives, and up to its size.
"""

import contextlib
import functools
import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from envaudit.compare.costs.words import describe_cost
from envaudit.compare.results import BEHAVIOUR, COST_NAMES, Change, Comparison, Cost, Pairing
from envaudit.core.codec import from_json, to_json
from envaudit.core.errors import UsageError
from envaudit.core.files import editing, write_atomically
from envaudit.core.measurement import short
from envaudit.core.text import one_line
from envaudit.stacks.cache import content_key
from envaudit.stacks.git import Revision, find_revision, git
from envaudit.stacks.textfile import MAX_BYTES, known_keys, parse_toml, read_text

SCHEMA = 1
WORDS = {BEHAVIOUR: BEHAVIOUR, **{key: name.split()[0] for key, name in COST_NAMES.items()}}
"""What the file and `--only` call each fault."""
_HEAD = f"""# Changes that are meant, written by `envaudit accept`. Commit this file.
# You can edit a reason, and delete an entry to take it back.
schema = {SCHEMA}
"""
_TIME_MARGIN = 1.15
"""A ratio of times may be the accepted one to this power, as waiting and cache misses weigh more on some machines."""
_MOST_SEARCHED = 200
"""Commits among which a squashed edit is sought."""
_MOST_PARTS = 30


@dataclass(frozen=True)
class Entry:
    target: str
    what: str
    reason: str
    verdict: str
    id: str
    """By this, a commit's copy of the file is seen to have the entry."""
    old: str
    new: str
    """Each side's commit, or else a digest of its packages."""
    kwargs: str = "{}"
    detail: str = ""
    """For the reader."""
    field: str = ""
    edit: str = ""
    parts: tuple[str, ...] = ()
    """The edit of each of its commits, if it has several. A rebase lands them one by one."""
    digests: tuple[str, ...] = ()
    times: float = 0.0
    """The upper end of the samples' ratio."""
    instructions: float = 0.0

    def to_text(self) -> str:
        """JSON writes texts, numbers and lists as TOML does."""
        given = {name: value for name, value in to_json(self).items() if value and value != "{}"}
        lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in given.items())
        return "\n[[accepted]]\n" + "".join(lines)


_TYPES: dict[str, tuple[type, ...]] = {field.name: (str,) for field in fields(Entry)} | {
    **dict.fromkeys(("parts", "digests"), (list,)),
    **dict.fromkeys(("times", "instructions"), (float, int)),
}


@dataclass(frozen=True)
class Accepted:
    path: Path
    entries: tuple[Entry, ...] = ()

    def applied_to(self, comparison: Comparison) -> Comparison:
        """With the reason of each fault that an entry covers, and of no other."""
        if not any(row.faults for row in comparison.rows):
            return comparison
        span = _Span(comparison.meta, self.path)
        rows = []
        for row in comparison.rows:
            reasons = {fault: self._reason(row, fault, span, comparison.least_percent) for fault in row.faults}
            rows.append(replace(row, accepted={fault: why for fault, why in reasons.items() if why} or None))
        meta = {**comparison.meta, "edits": list(span.edits)} if span.edit else comparison.meta
        return replace(comparison, meta=meta, rows=tuple(rows))

    def _reason(self, row: Pairing, fault: str, span: "_Span", least_percent: float) -> str:
        wanted = (row.id, _kwargs(row), WORDS[fault], _verdict(row, fault))
        entries = [entry for entry in self.entries if (entry.target, entry.kwargs, entry.what, entry.verdict) == wanted]
        if fault != BEHAVIOUR:
            covering = _covering_cost(row.costs[fault], [*filter(span.brings, entries)], span, 1 + least_percent / 100)
        elif row.behaviour.verdict is Change.CHANGED:
            covering = _covering_change(row, [entry for entry in entries if not span.had(entry)], span)
        else:
            covering = [entry for entry in entries if entry.field == _field(row) and span.brings(entry)]
        return "; ".join(dict.fromkeys(entry.reason for entry in covering))

    def entry_for(self, comparison: Comparison, row: Pairing, fault: str, reason: str) -> Entry:
        span, verdict = _Span(comparison.meta, self.path), _verdict(row, fault)
        entry = Entry(
            row.id, WORDS[fault], reason, verdict, "", *span.marks, _kwargs(row), edit=span.edit, parts=span.edits[1:]
        )
        if fault == BEHAVIOUR:
            behaviour = row.behaviour
            entry = replace(entry, detail=one_line(behaviour.detail), field=_field(row), digests=behaviour.digests)
        else:
            cost = row.costs[fault]
            times, instructions = max(cost.of_samples, default=0), (cost.instructions and cost.instructions.ratio) or 0
            entry = replace(entry, detail=describe_cost(fault, cost), times=short(times), instructions=instructions)
        return replace(entry, id=content_key(ascii(replace(entry, reason="")))[:12])


def load_accepted(name: str | Path) -> Accepted:
    path = Path(name).expanduser()
    return Accepted(path, _entries_of(read_text(path), path) if path.exists() else ())


def add_entries(path: Path, entries: Sequence[Entry]) -> None:
    """At the end of the file, so that the user's comments stay."""
    with editing(path) as file:
        text = read_text(file) if file.exists() else ""
        known = {entry.id for entry in _entries_of(text, path)}
        text = (text if text.strip() else _HEAD).rstrip("\n") + "\n"
        text += "".join(entry.to_text() for entry in entries if entry.id not in known)
        if len(text.encode()) > MAX_BYTES:
            raise UsageError(f"{path} would pass the limit of {MAX_BYTES >> 20} MB; delete its oldest entries")
        _entries_of(text, path)
        write_atomically(file, text)


def _entries_of(text: str, path: Path) -> tuple[Entry, ...]:
    data = known_keys(parse_toml(text, str(path)), {"schema": (int,), "accepted": (list,)}, str(path))
    if data.get("schema", SCHEMA) != SCHEMA:
        raise UsageError(f"{path} has schema {data['schema']}; this envaudit reads schema {SCHEMA}")
    entries = []
    for number, table in enumerate(data.get("accepted", ()), 1):
        where = f"entry {number} of {path}"
        values = known_keys(table, _TYPES, where)
        for name in ("target", "what", "reason", "verdict", "id", "old", "new"):
            if not values.get(name, "").strip():
                raise UsageError(f"{where} has no {name}; `envaudit accept` writes whole entries")
        if values["what"] not in WORDS.values():
            raise UsageError(f"{where}: what is {values['what']!r}, and must be one of {', '.join(WORDS.values())}")
        if len(digests := values.get("digests", ())) not in (0, 2) or not all(isinstance(one, str) for one in digests):
            raise UsageError(f"{where}: digests must be two strings")
        if not all(isinstance(one, str) for one in values.get("parts", ())):
            raise UsageError(f"{where}: parts must be strings")
        entries.append(from_json(Entry, {**values, "reason": one_line(values["reason"], 2000)}))
    return tuple(entries)


def _kwargs(row: Pairing) -> str:
    return json.dumps(row.kwargs, sort_keys=True)


def _verdict(row: Pairing, fault: str) -> str:
    return row.behaviour.verdict.value if fault == BEHAVIOUR else row.costs[fault].verdict.value


def _field(row: Pairing) -> str:
    return one_line(row.behaviour.error_type or (row.behaviour.field or "").partition("[")[0])


def _covering_change(row: Pairing, entries: list[Entry], span: "_Span") -> list[Entry]:
    """One entry, or several that lead from OLD's behaviour to NEW's."""
    if row.behaviour.digests:
        old, new = row.behaviour.digests
        paths: dict[str, list[Entry]] = {old: []}
        for _ in entries:
            for entry in entries:
                if entry.digests and entry.digests[0] in paths:
                    paths.setdefault(entry.digests[1], [*paths[entry.digests[0]], entry])
        if paths.get(new):
            return paths[new]
    # Another processor gives other last digits, and so other digests.
    for entry in entries:
        is_same_edit = bool(span.edit) and span.edit in (entry.edit, *entry.parts)
        has_other_result = entry.digests[:1] == row.behaviour.digests[:1] and entry.digests != row.behaviour.digests
        is_same_pair = span.marks == (entry.old, entry.new) and (entry.digests, entry.detail) == (
            row.behaviour.digests,
            one_line(row.behaviour.detail),
        )
        if entry.field == _field(row) and (is_same_pair or (is_same_edit and not has_other_result)):
            return [entry]
    return []


def _covering_cost(cost: Cost, entries: list[Entry], span: "_Span", least: float) -> list[Entry]:
    """Slowdowns that came one after another multiply. Two measurements of one do not."""
    chains: list[list[Entry]] = []
    for entry in entries:
        chains += [[entry], *([*chain, entry] for chain in chains if span.commit_has(entry.old, chain[-1]))][:8]
    counted = cost.instructions and cost.instructions.ratio
    for chain in chains:
        times, instructions = 1.0, 1.0
        for entry in chain:
            times *= max(entry.times, entry.instructions, 1)
            instructions *= entry.instructions
        is_longer = min(cost.of_samples, default=0) > times**_TIME_MARGIN * least
        if not is_longer and not (counted and instructions and counted > max(instructions, 1) * least):
            return chain
    return []


class _Span:
    """The two sides of a comparison, as the repository of the current folder knows them."""

    def __init__(self, meta: Mapping[str, Any], path: Path) -> None:
        self._meta, self._path = meta, path
        self._commits = [meta[side].get("commit") for side in ("old", "new")]
        old, new = (meta[side].get("commit") or _digest_of_packages(meta[side]) for side in ("old", "new"))
        self.marks = (old, new)

    @functools.cached_property
    def edits(self) -> tuple[str, ...]:
        """That of the whole, and then those of its commits. They are stored, as another clone may lack the commits."""
        old, new = map(_revision, self._commits)
        if "edits" in self._meta or not (old and new):
            return tuple(self._meta.get("edits", ()))
        commits = git(new.repository, "rev-list", "--no-merges", f"{old.commit}..{new.commit}").split()
        revisions = [replace(new, commit=commit) for commit in commits] if len(commits) <= _MOST_PARTS else []
        whole = _edit(old, new, self._file(new))
        parts = (_edit(parent, one, self._file(new)) for one in revisions for parent in one.parents())
        return whole, *(part for part in parts if part not in ("", whole))

    @property
    def edit(self) -> str:
        return next(iter(self.edits), "")

    def had(self, entry: Entry) -> bool:
        """Whether OLD is a commit with the entry's change, which was then undone if it comes again."""
        return self.marks != (entry.old, entry.new) and self.commit_has(self._commits[0], entry)

    def brings(self, entry: Entry) -> bool:
        """Whether NEW has the entry's change, or a commit of it, and OLD does not."""
        if self.marks == (entry.old, entry.new):
            return True
        old, new = self._commits
        lacks_it = not self.commit_has(old, entry) if _revision(old) else self.marks[0] == entry.old
        has_it = self.commit_has(new, entry) if new else old is not None or self.marks[1] == entry.new
        return lacks_it and (has_it or self.edit in entry.parts)

    def commit_has(self, commit: str | None, entry: Entry) -> bool:
        if (revision := _revision(commit)) is None:
            return False
        if revision.has(entry.new) or entry.id in revision.text_of(self._file(revision)):
            return True
        return bool(entry.edit) and entry.edit in self._edits(revision, entry.old)

    def _edits(self, revision: Revision, since: str) -> Iterator[str]:
        """Of each commit after that one, and of all from there on to it."""
        if (start := _revision(since)) is not None and revision.has(start.commit):
            line = [start, *revision.since(start)[:_MOST_SEARCHED]]
            for before, after in itertools.pairwise(line):
                yield from (_edit(older, after, self._file(revision)) for older in dict.fromkeys((before, start)))

    def _file(self, revision: Revision) -> str:
        """Its place in the repository."""
        inside = os.path.relpath(self._path.resolve(), revision.repository)
        return self._path.name if inside.startswith(os.pardir) else inside


def _digest_of_packages(side: Mapping[str, Any]) -> str:
    return f"packages {content_key(json.dumps(side['packages'], sort_keys=True))}"


def _revision(commit: str | None) -> Revision | None:
    with contextlib.suppress(UsageError):
        return find_revision(commit, Path.cwd()) if commit else None
    return None


@functools.cache
def _edit(old: Revision, new: Revision, without: str) -> str:
    return new.edit_since(old, without)

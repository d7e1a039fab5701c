"""Decides which target of one side is held against which of the other."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from envaudit.compare.results import Behaviour, Change, Pairing
from envaudit.core.errors import UsageError
from envaudit.core.target import Target, version_span, without_version
from envaudit.core.text import slug
from envaudit.core.threads import together
from envaudit.runs.conditions.checking import require_own_code
from envaudit.runs.plan import NONE_REGISTERED, Listing, Plan, list_targets, require_found, selected, warmed
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.worker.registry import FailedImport

_FURTHER_VERSIONS = 20
ADDED = Behaviour(Change.ADDED, "OLD does not have it")
REMOVED = Behaviour(Change.REMOVED, "NEW does not have it")

Names = Collection[str]
Ids = tuple[str, str | None, str | None]
"""Of a row, of its target on OLD, and of that on NEW."""


@dataclass(frozen=True)
class Pair:
    id: str
    old: Subject | None
    new: Subject | None
    kwargs: dict[str, Any]
    problem: FailedImport | None = None
    """An import that fails only on the side that lacks the target."""

    @property
    def ids(self) -> list[str | None]:
        return [side.target.id if side else None for side in (self.old, self.new)]

    def row(self, behaviour: Behaviour) -> Pairing:
        old_id, new_id = self.ids
        announced = None not in (old_id, new_id) and old_id != new_id
        return Pairing(self.id, old_id, new_id, replace(behaviour, announced=announced), self.kwargs)

    @property
    def lone_behaviour(self) -> Behaviour:
        """Of a target that only one side has."""
        if self.problem is None:
            return ADDED if self.new else REMOVED
        if self.new is None:
            return Behaviour(Change.BROKEN, str(self.problem), error_type=self.problem.error_type)
        if self.problem.error_type == "ModuleNotFoundError":
            return Behaviour(Change.INCONCLUSIVE, f"it cannot run on OLD: {self.problem}")
        return Behaviour(Change.FIXED, str(self.problem))


def versions_of(spelling: str) -> list[str]:
    """The spelling with every version that another side may have it in, the lowest first."""
    if (span := version_span(spelling)) is None:
        return [spelling]
    start, end = span
    numbers = range(int(spelling[start:end]) + _FURTHER_VERSIONS)
    return [f"{spelling[:start]}{number}{spelling[end:]}" for number in numbers]


def match_ids(olds: Names, news: Names, in_old: Names, in_new: Names, named: Names = ()) -> list[Ids]:
    """An id meets itself where it can. Else it meets the nearest later version, or the nearest earlier one."""
    rows: dict[str, Ids] = {}
    for name in olds:
        versions = versions_of(name)
        other = next((version for version in versions[versions.index(name) :] if version in in_new), None)
        title = name if name in named or other is None or other in in_old else other
        rows[title] = (title, name, other)
    met = {row[1:] for row in rows.values()}
    for name in news:
        versions = versions_of(name)
        other = next((version for version in versions[versions.index(name) :: -1] if version in in_old), None)
        if name in named or (other, name) not in met:
            rows.setdefault(name, (name, other, name))
    return list(rows.values())


def pair_targets(session: Session[Settings], old: Listing, new: Listing) -> list[Pair]:
    require_found(Plan([old, new]), list(session.options.targets), session.options.imports)
    chosen = [chosen_targets(session, listing) for listing in (old, new)]
    if not (pairs := pair_chosen(session, old, new, chosen, session.options.limit)):
        raise UsageError(NONE_REGISTERED)
    return pairs


def pair_chosen(
    session: Session[Settings], old: Listing, new: Listing, chosen: list[dict[str, Target]], limit: int = 0
) -> list[Pair]:
    options = session.options
    with_relatives = partial(_with_relatives, session)
    known = together([partial(with_relatives, old, *chosen), partial(with_relatives, new, *chosen[::-1])])
    ids = match_ids(chosen[0], chosen[1], known[0], known[1], set(options.targets))[: limit or None]
    subjects = [
        Subject(listing.stack, targets[name], slug(name))
        for column, (listing, targets) in enumerate(zip((old, new), known, strict=True), 1)
        for name in dict.fromkeys(filter(None, (row[column] for row in ids)))
    ]
    olds, news = ([subject for subject in subjects if subject.stack is side.stack] for side in (old, new))
    require_own_code((session, olds), (session, news))
    ready = {(subject.stack, subject.target.id): subject for subject in warmed(session, subjects)}

    def side(listing: Listing, name: str | None, kwargs: dict[str, object]) -> Subject | None:
        subject = ready.get((listing.stack, name or ""))
        return subject and replace(subject, target=replace(subject.target, kwargs=kwargs))

    def problem(before: str | None, after: str | None) -> FailedImport | None:
        if before and after:
            return None
        lacking, having, target = (new, old, known[0][before]) if before else (old, new, known[1][after or ""])
        modules = {*target.imports, target.module, target.package}
        own = (failed for failed in lacking.problems if failed not in having.problems)
        return next((failed for failed in own if failed.module in modules), None)

    return [
        Pair(title, side(old, before, kwargs), side(new, after, kwargs), kwargs, problem(before, after))
        for title, before, after in ids
        for kwargs in options.kwargs or ({},)
    ]


def chosen_targets(session: Session[Settings], listing: Listing) -> dict[str, Target]:
    family = listing.stack.spec.family
    if session.options.suite == "standard" and family is not None and family.standard:  # in any release's versions
        names = {without_version(name) for name in family.standard}
        return {target.id: target for target in listing.everything if without_version(target.id) in names}
    return {target.id: target for target in selected(session, listing)}


def _with_relatives(
    session: Session[Settings], listing: Listing, own: dict[str, Target], others: dict[str, Target]
) -> dict[str, Target]:
    """A side's own choice, and what else it has of the other side's."""
    wanted = list(dict.fromkeys(version for name in others if name not in own for version in versions_of(name)))
    found = list_targets(session, listing.stack, wanted, tolerant=True).found if wanted else {}
    return {**{name: targets[0] for name, targets in found.items() if targets}, **own}

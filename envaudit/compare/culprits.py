"""The searches for what brought a symptom: among commits; or among packages, and then among the releases of one."""

import itertools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envaudit.compare.behaviour import Examined, examine
from envaudit.compare.costs.judging import judge_counts
from envaudit.compare.costs.measuring import Terms, measure
from envaudit.compare.options import CompareOptions
from envaudit.compare.pairing import Pair, pair_targets
from envaudit.compare.results import Behaviour, Change, Cost, Evidence, Pairing
from envaudit.core.errors import StackError, UsageError
from envaudit.core.text import clean, one_line
from envaudit.core.threads import together
from envaudit.runs.costs.counting import count
from envaudit.runs.costs.timing import Workload
from envaudit.runs.plan import Listing, list_targets
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session
from envaudit.stacks.git import Revision
from envaudit.stacks.installer import FILES, Origin, origins_of, split_origin
from envaudit.stacks.locks import lock_of
from envaudit.stacks.resolving import releases_between
from envaudit.stacks.runtime import Workspace
from envaudit.stacks.spec import StackSpec, commit_of
from envaudit.stacks.uv import uv

_FAULTS = (Change.BROKEN, Change.CHANGED, Change.REMOVED)
_WITHOUT = {
    Change.FIXED: (Change.INCONCLUSIVE,),
    Change.ADDED: (),
    Change.ROUNDING: (Change.SAME,),
    Change.CHANGED: (Change.SAME, Change.ROUNDING),
}
"""The verdicts that prove a symptom absent. For the others, any verdict does for which the environment ran."""
_STOPPED_REPLAYING = ("new",)
_RAN = (Change.SAME, Change.ROUNDING, Change.CHANGED)


@dataclass(frozen=True)
class Symptom:
    behaviour: Behaviour
    cost: str | None = None
    """Its name, where the symptom is a cost."""
    ratio: float = 1.0
    is_counted: bool = False
    """The ratio is of instructions, so the search needs no timing."""

    def is_like(self, cost: Cost) -> bool:
        return cost.verdict.is_change and ((cost.ratio or 1) > 1) == (self.ratio > 1)


@dataclass(frozen=True)
class Trial:
    name: str
    shows: bool | None
    """None where it was skipped."""
    detail: str


def symptom_of(row: Pairing) -> Symptom | None:
    """The worst thing that happened."""
    behaviour = row.behaviour
    costs = [
        Symptom(behaviour, name, cost.ratio or 1, cost.decided_by is Evidence.INSTRUCTIONS)
        for name, cost in row.costs.items()
        if cost.verdict.is_change
    ]
    worst = max(costs, key=lambda symptom: symptom.ratio, default=None)
    if behaviour.verdict in _FAULTS or behaviour.unsteady == _STOPPED_REPLAYING:
        return Symptom(behaviour)
    if worst is not None and worst.ratio > 1:
        return worst
    if behaviour.verdict in _WITHOUT:
        return Symptom(behaviour)
    return min(costs, key=lambda symptom: symptom.ratio, default=None)


class Tester:
    """Holds each candidate against OLD."""

    def __init__(self, session: Session[CompareOptions], old: Listing, symptom: Symptom, progress: Progress) -> None:
        self._session, self._old, self._symptom, self._progress = session, old, symptom, progress
        self.trials: list[Trial] = []
        self.listings: dict[str, Listing] = {}

    def shows(self, spec: StackSpec, workspace: Workspace | None = None) -> bool | None:
        """`workspace` is that of the side from which the candidate differs by a package alone."""
        session = self._session
        try:
            stack = session.open_in(spec, workspace) if workspace else session.open(spec)
            listing = list_targets(session, stack, session.options.targets, tolerant=True)
            self.listings[spec.name] = listing
            shows, detail = self._try(pair_targets(session, self._old, listing)[0])
        except StackError as error:
            shows, detail = None, f"it cannot be installed: {clean(error, 300)}"
        except UsageError:  # neither side has the target
            shows, detail = False, "it does not have the target"
        self.trials.append(Trial(spec.name, shows, detail))
        word = {None: "skipped", True: "shows it", False: "does not show it"}[shows]
        self._progress.say(one_line(f"{spec.name}: {word} ({detail})"))
        return shows

    def _try(self, pair: Pair) -> tuple[bool | None, str]:
        session, symptom = self._session, self._symptom
        examined = examine(session, pair.old, pair.new) if pair.old and pair.new else Examined(pair.lone_behaviour)
        found = examined.behaviour
        words = f"{found.verdict}: {found.detail}" if found.detail else found.verdict
        if symptom.cost is None:
            return _has(found, symptom.behaviour), words
        if not (pair.old and pair.new and examined.play):
            return None, words
        # Halfway between the two ends, so that a small change on the way is not taken for this one.
        bar = math.sqrt(max(symptom.ratio, 1 / symptom.ratio))
        terms = replace(Terms.of(0, 1, 1, session.options.budget), least_effect=bar - 1)
        sides = (Workload(pair.old, examined.play), Workload(pair.new, examined.play))
        if symptom.is_counted:
            before, after = together([partial(count, session, side) for side in sides])
            counted = judge_counts(symptom.cost, [before], [after], bar - 1)
            if counted.ratio is not None:
                shows = counted.ratio > bar if symptom.ratio > 1 else counted.ratio < 1 / bar
                return shows, f"{counted.ratio:.2f} times the instructions"
        cost = measure(session, *sides, {symptom.cost: None}, terms)[symptom.cost]
        if cost.ratio is None or cost.low is None or cost.high is None:
            return None, cost.reason
        words = f"{cost.ratio:.2f} times, {cost.low:.3g} to {cost.high:.3g}"
        if symptom.is_like(cost):
            return True, words
        is_clear = cost.high < bar if symptom.ratio > 1 else cost.low > 1 / bar
        return (False, words) if is_clear else (None, f"{words}; {cost.reason}")


def _has(found: Behaviour, sought: Behaviour) -> bool | None:
    if found.verdict is sought.verdict is Change.BROKEN:  # an error of another kind is another fault
        return found.error_type == sought.error_type or None
    if found.verdict is sought.verdict is Change.INCONCLUSIVE:
        return found.unsteady == _STOPPED_REPLAYING or None
    if found.verdict is sought.verdict or (found.verdict, sought.verdict) == (Change.CHANGED, Change.ROUNDING):
        return True
    return False if found.verdict in _WITHOUT.get(sought.verdict, _RAN) else None


@dataclass(frozen=True)
class Range:
    """The symptom comes somewhere after one release or commit, and is there at another."""

    after: str
    up_to: str
    candidates: tuple[str, ...]
    """Any of them may have done it. Empty where the releases in between cannot be listed."""


@dataclass(frozen=True)
class Culprit:
    """`version` or `commit` is given only where that very one was shown to do it. Else `range` holds the suspects.

    With no `package`, `commit` or `range`, nothing was found, and `detail` says why.
    """

    detail: str
    package: str | None = None
    version: str | None = None
    commit: str | None = None
    last_without: str | None = None
    """The release or commit before it that does not show the symptom."""
    untried: tuple[str, ...] = ()
    """Those between the two, which were skipped: any of them may be the first."""
    stacks: tuple[str, ...] = field(default=(), compare=False)
    """The names of the stacks on either side of it; an empty one is OLD or NEW itself."""
    range: Range | None = None

    @property
    def is_found(self) -> bool:
        return bool(self.package or self.commit or self.range)

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name != "stacks"}


def among_commits(tester: Tester, old: Revision, new: Revision) -> Culprit:
    """Along first parents: from OLD back to where the two part, then on to NEW, then inside a merged branch."""

    def narrowed(line: list[Revision]) -> tuple[list[Revision], int, int]:
        return line, *narrow(len(line), lambda index: tester.shows(commit_of(line[index])))

    undone, added = old.since(new), new.since(old)
    forks = [parent for commits in (undone, added) for first in commits[:1] for parent in first.parents()[:1]]
    if old == new:
        raise UsageError("OLD and NEW are the same commit")
    if old.extras != new.extras:
        raise UsageError("give OLD and NEW the same extras, which the commits between them get too")
    line, good, bad = narrowed(list(dict.fromkeys([old, *reversed(undone), *forks, *added, new])))
    while line[bad] in added and bad == good + 1 and len(parents := line[bad].parents()) == 2:
        branch = parents[1].since(parents[0])
        fork = [parent for first in branch[:1] for parent in first.parents()[:1]]
        if not (fork and tester.shows(commit_of(branch[-1])) and tester.shows(commit_of(fork[0])) is False):
            break
        (line, good, bad), added = narrowed([*fork, *branch]), branch
    if line[bad] not in added and line[good] not in undone:
        return Culprit(f"it lies between {line[good].short} and {line[bad].short}, which only a merge joins.")
    untried = tuple(revision.commit for revision in line[good + 1 : bad])
    names = tuple("" if line[index] in (old, new) else commit_of(line[index]).name for index in (good, bad))
    # A step on the way back from OLD undoes the commit that it leaves.
    steps = [
        (after, "commit") if after in added else (before, "undoing commit")
        for before, after in itertools.pairwise(line[good : bad + 1])
        if after in added or before in undone
    ]
    if untried:
        suspects = ", ".join(f"{verb} {guilty.short} ({guilty.show('%s')})" for guilty, verb in steps)
        words = f"one of {len(steps)} commits after {line[good].short} up to {line[bad].short}: {suspects}"
        undecided = Range(line[good].commit, line[bad].commit, tuple(guilty.commit for guilty, _ in steps))
        return Culprit(words, last_without=line[good].commit, untried=untried, stacks=names, range=undecided)
    ((guilty, verb),) = steps
    words = f"{verb} {guilty.commit} ({guilty.show('%s')})"
    return Culprit(words, commit=guilty.commit, last_without=line[good].commit, stacks=names)


@dataclass(frozen=True)
class _Lock:
    sources: tuple[str, ...]
    """The lines that name an index or a folder of wheels."""
    lines: dict[str, str]
    """By package."""
    origins: dict[str, Origin]
    workspace: Workspace

    @classmethod
    def of(cls, listing: Listing) -> "_Lock":
        spec = listing.stack.spec
        python = spec.interpreter
        text = uv("pip", "freeze", "--python", python, doing="listing packages") if python else lock_of(spec)
        sources = tuple(line for line in text.splitlines() if line.startswith("--"))
        requirements = [split_origin(line)[0] for line in text.splitlines() if line.strip() and line not in sources]
        lines = {_name_of(line): line for line in requirements}
        # A lock for several platforms can have several lines for one package; the stack knows which it took.
        exact = {name: f"{name}=={version}" for name, version in listing.packages.items()}
        taken = {name: line if "://" in line else exact.get(name) for name, line in lines.items()}
        lines = {name: line for name, line in taken.items() if line}
        return cls(sources, lines, origins_of(text.splitlines()), listing.stack.workspace)

    def having(self, name: str, line: str | None, origin: Origin | None, title: str) -> StackSpec:
        origins = {**self.origins, name: origin}
        lines = [f"{text}{origins.get(package) or ''}" for package, text in {**self.lines, name: line}.items() if text]
        return StackSpec(title, requirements=(*self.sources, *lines))


def _name_of(line: str) -> str:
    """Local code comes as a URL, which ends in its wheel or its folder."""
    is_url = re.match(r"(-e )?\w+://", line)
    last = line.partition("  #")[0].rstrip("/").rpartition("/")[2]
    return canonicalize_name(re.split(r"-\d", last)[0] if is_url else re.split(r"[^\w.-]", line)[0])


def among_packages(tester: Tester, old: Listing, new: Listing) -> Culprit:
    before, after = _Lock.of(old), _Lock.of(new)
    sources = tuple(dict.fromkeys((*before.sources, *after.sources)))
    before, after = replace(before, sources=sources), replace(after, sources=sources)
    names = [name for name in {**before.lines, **after.lines} if before.lines.get(name) != after.lines.get(name)]
    names.sort(key=lambda name: name not in before.lines or name not in after.lines)  # those that moved come first
    if len(names) == 1 and old.python == new.python and before.workspace == after.workspace:  # it is all that differs
        return _among_releases(tester, before, "OLD", names[0], (before, after), ("", ""))
    answers: dict[str, list[bool | None]] = {name: [] for name in names}
    # A package that needs a newer neighbour cannot go into OLD by itself, but can be taken back out of NEW.
    for base, other, sought, word in ((before, after, True, "OLD"), (after, before, False, "NEW")):
        for name in names:
            line = other.lines.get(name)
            title = f"{word} without {name}"
            if line is not None:
                title = f"{word} with the other {name}" if "://" in line else f"{word} with {line}"
            spec = base.having(name, line, other.origins.get(name), title)
            answers[name].append(tester.shows(spec, base.workspace))
            if answers[name][-1] is sought:
                ends = ("", spec.name) if sought else (spec.name, "")
                return _among_releases(tester, base, word, name, (before, after), ends)
    python = f" Python differs too: {old.python} and {new.python}." if old.python != new.python else ""
    if skipped := [name for name in names if answers[name] == [None, None]]:
        return Culprit(f"{', '.join(skipped)} could not be tried alone, and no other single package does it.{python}")
    return Culprit(("no single package does it." if names else "the stacks have the same packages.") + python)


def _among_releases(
    tester: Tester, base: _Lock, word: str, name: str, locks: tuple[_Lock, _Lock], ends: tuple[str, ...]
) -> Culprit:
    lines = [lock.lines.get(name) for lock in locks]
    first, last = (line.partition("==")[2] if line and "://" not in line else None for line in lines)
    if None in lines:
        return Culprit(f"{'adding' if lines[0] is None else 'removing'} {name}", name, last, stacks=ends)
    if first is None or last is None:
        return Culprit(f"the local code of {name}", name, last, stacks=ends)
    origin = locks[0].origins.get(name)
    try:
        if origin != locks[1].origins.get(name) or (origin is not None and origin.kind == FILES):
            raise StackError("the two locks name no one index that lists its releases")
        is_forward = Version(first) < Version(last)
        between = releases_between(name, *((first, last) if is_forward else (last, first)), base.sources, origin)
    except (StackError, InvalidVersion) as error:
        words = f"{name}, at some release after {first} up to {last}: {clean(error)}"
        return Culprit(words, name, last_without=first, stacks=ends, range=Range(first, last, ()))
    versions = [first, *(between if is_forward else between[::-1]), last]
    specs = [base.having(name, f"{name}=={version}", origin, f"{word} with {name}=={version}") for version in versions]
    good, bad = narrow(len(versions), lambda index: tester.shows(specs[index], base.workspace))
    stacks = (specs[good].name if good else ends[0], specs[bad].name if bad < len(specs) - 1 else ends[1])
    if untried := tuple(versions[good + 1 : bad]):
        undecided = Range(versions[good], versions[bad], (*untried, versions[bad]))
        suspects = ", ".join(undecided.candidates)
        words = f"{name}, at one of the releases after {undecided.after} up to {undecided.up_to}: {suspects}"
        return Culprit(words, name, last_without=versions[good], untried=untried, stacks=stacks, range=undecided)
    return Culprit(f"{name} {versions[bad]}", name, versions[bad], None, versions[good], stacks=stacks)


def narrow(length: int, shows: Callable[[int], bool | None]) -> tuple[int, int]:
    """The last index known to be without the symptom, and the first known to have it. All between were skipped.

    Index 0 is without it and index `length - 1` has it. `shows` gives None for one that cannot be tried.
    """
    good, bad = 0, length - 1
    skipped: set[int] = set()
    while untried := [index for index in range(good + 1, bad) if index not in skipped]:
        index = untried[(len(untried) - 1) // 2]
        answer = shows(index)
        if answer is None:
            skipped.add(index)
        elif answer:
            bad = index
        else:
            good = index
    return good, bad

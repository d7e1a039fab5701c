"""What every search for the cause of a symptom shares, and the search among commits."""

import itertools
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from envaudit.compare.behaviour import examine
from envaudit.compare.costs.judging import judge_counts
from envaudit.compare.costs.measuring import Terms, measure
from envaudit.compare.options import CompareOptions
from envaudit.compare.pairing import Pair, chosen_targets, pair_chosen
from envaudit.compare.results import Behaviour, Change, Cost, Evidence, Pairing
from envaudit.core.errors import StackError, UsageError
from envaudit.core.protocol import SEEDS
from envaudit.core.text import clean, one_line
from envaudit.core.threads import aside, together
from envaudit.runs.costs.counting import count
from envaudit.runs.costs.timing import Workload, own_workload
from envaudit.runs.plan import Listing, list_targets
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session
from envaudit.stacks.git import Revision
from envaudit.stacks.runtime import Workspace
from envaudit.stacks.spec import StackSpec, commit_of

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


def symptoms_of_costs(row: Pairing) -> list[Symptom]:
    return [
        Symptom(row.behaviour, name, cost.ratio or 1, cost.decided_by is Evidence.INSTRUCTIONS)
        for name, cost in row.costs.items()
        if cost.verdict.is_change
    ]


def symptom_of(row: Pairing) -> Symptom | None:
    """The worst thing that happened."""
    behaviour = row.behaviour
    costs = symptoms_of_costs(row)
    worst = max(costs, key=lambda symptom: symptom.ratio, default=None)
    if behaviour.verdict in _FAULTS or behaviour.unsteady == _STOPPED_REPLAYING:
        return Symptom(behaviour)
    if worst is not None and worst.ratio > 1:
        return worst
    if behaviour.verdict in _WITHOUT:
        return Symptom(behaviour)
    return min(costs, key=lambda symptom: symptom.ratio, default=None)


class Candidates:
    """The stacks that searches hold against OLD. Each is opened once, however many searches try it."""

    def __init__(self, session: Session[CompareOptions], old: Listing) -> None:
        self.session, self._old = session, old
        self.listings: dict[str, Listing] = {}
        self._pairs: dict[str, Future[list[Pair]]] = {}
        self._lock = threading.Lock()

    def pairs(self, spec: StackSpec, workspace: Workspace | None) -> list[Pair]:
        with self._lock:
            if spec.name not in self._pairs:
                self._pairs[spec.name] = aside(partial(self._open, spec, workspace))
        return self._pairs[spec.name].result()

    def _open(self, spec: StackSpec, workspace: Workspace | None) -> list[Pair]:
        stack = self.session.open_in(spec, workspace) if workspace else self.session.open(spec)
        self.listings[spec.name] = list_targets(self.session, stack, self.session.options.targets, tolerant=True)
        return self.against(self.listings[spec.name])

    def against(self, other: Listing) -> list[Pair]:
        chosen = [chosen_targets(self.session, listing) for listing in (self._old, other)]
        return pair_chosen(self.session, self._old, other, chosen)


def pair_of(row: Pairing, pairs: Sequence[Pair]) -> Pair | None:
    """The one that stands for the row. A candidate may have either of the row's two ids."""
    alike = [pair for pair in pairs if pair.kwargs == row.kwargs and pair.ids[0] == row.old_id]
    return min(alike, key=lambda pair: pair.ids[1] != row.new_id, default=None)


class Tester:
    """Says whether a candidate shows one symptom of one row."""

    def __init__(self, candidates: Candidates, row: Pairing, symptom: Symptom, progress: Progress) -> None:
        self._candidates, self._row, self._symptom, self._progress = candidates, row, symptom, progress
        self.trials: list[Trial] = []
        self.is_explained = False
        """Some candidate has behaved in all things as NEW does."""

    def shows(self, spec: StackSpec, workspace: Workspace | None = None) -> bool | None:
        """`workspace` is that of the side from which the candidate differs by a package alone."""
        try:
            pair = pair_of(self._row, self._candidates.pairs(spec, workspace))
            shows, detail = self._try(pair) if pair else (False, "it does not have the target")
        except StackError as error:
            shows, detail = None, f"it cannot be installed: {clean(error, 300)}"
        self.trials.append(Trial(spec.name, shows, detail))
        word = {None: "skipped", True: "shows it", False: "does not show it"}[shows]
        self._progress.say(one_line(f"{spec.name}: {word} ({detail})"))
        return shows

    def installs(self, spec: StackSpec, workspace: Workspace | None) -> bool:
        try:
            self._candidates.pairs(spec, workspace)
        except StackError:
            return False
        return True

    def _try(self, pair: Pair) -> tuple[bool | None, str]:
        session, symptom = self._candidates.session, self._symptom
        if symptom.cost is None:
            sought = symptom.behaviour
            is_random = sought.verdict is Change.CHANGED and not sought.play and sought.seed in (None, *SEEDS)
            examined = examine(session, pair.old, pair.new, is_random) if pair.old and pair.new else None
            found = examined.behaviour if examined else pair.lone_behaviour
            self.is_explained |= bool(found.digests) and found.digests == sought.digests
            return _has(found, sought), ": ".join(filter(None, [found.verdict, found.detail]))
        if not (pair.old and pair.new):
            return None, pair.lone_behaviour.detail
        old = own_workload(session, pair.old)
        if not isinstance(old, Workload):
            return None, old.message
        if self._row.behaviour.unsteady and (play := examine(session, pair.old, pair.new).play):
            old = replace(old, play=play)  # its later actions may be illegal in another process
        # Halfway between the two ends, so that a small change on the way is not taken for this one.
        bar = math.sqrt(max(symptom.ratio, 1 / symptom.ratio))
        terms = replace(Terms.of(0, 1, 1, session.options.budget), least_effect=bar - 1)
        sides = (old, Workload(pair.new, old.play))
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

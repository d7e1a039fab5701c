"""What is to be explained, and whether a stack in between shows it."""

import math
from dataclasses import dataclass, replace

from envaudit.compare.behaviour import Examined, examine
from envaudit.compare.cost_sampler import Workload
from envaudit.compare.costs import Terms, measure
from envaudit.compare.options import CompareOptions
from envaudit.compare.pairing import Pair, pair_targets
from envaudit.compare.results import Behaviour, Change, Pairing
from envaudit.core.errors import StackError, UsageError
from envaudit.core.text import clean, one_line
from envaudit.runs.plan import Listing, list_targets
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session
from envaudit.stacks.runtime import Workspace
from envaudit.stacks.spec import StackSpec

_FAULTS = (Change.BROKEN, Change.CHANGED, Change.REMOVED)
_WITHOUT = {
    Change.FIXED: (Change.INCONCLUSIVE,),
    Change.ADDED: (),
    Change.ROUNDING: (Change.SAME,),
    Change.CHANGED: (Change.SAME, Change.ROUNDING),
}
"""The verdicts that prove a symptom absent. For the others, any verdict does for which the environment ran."""
_RAN = (Change.SAME, Change.ROUNDING, Change.CHANGED)


@dataclass(frozen=True)
class Symptom:
    behaviour: Behaviour
    cost: str | None = None
    """Its name, where the symptom is a cost."""
    ratio: float = 1.0


@dataclass(frozen=True)
class Trial:
    name: str
    shows: bool | None
    """None where it was skipped."""
    detail: str


def symptom_of(row: Pairing) -> Symptom | None:
    """The worst thing that happened."""
    behaviour = row.behaviour
    costs = [Symptom(behaviour, name, cost.ratio or 1) for name, cost in row.costs.items() if cost.verdict.is_change]
    worst = max(costs, key=lambda symptom: symptom.ratio, default=None)
    if behaviour.verdict in _FAULTS or _stopped_replaying(behaviour):
        return Symptom(behaviour)
    if worst is not None and worst.ratio > 1:
        return worst
    if behaviour.verdict in _WITHOUT:
        return Symptom(behaviour)
    return min(costs, key=lambda symptom: symptom.ratio, default=None)


def _stopped_replaying(behaviour: Behaviour) -> bool:
    return behaviour.unsteady == ("new",)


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
        examined = (
            examine(self._session, pair.old, pair.new) if pair.old and pair.new else Examined(pair.lone_behaviour)
        )
        symptom = self._symptom
        found = examined.behaviour
        words = f"{found.verdict}: {found.detail}" if found.detail else found.verdict
        if symptom.cost is None:
            return _has(found, symptom.behaviour), words
        if not (pair.old and pair.new and examined.play):
            return None, words
        # Halfway between the two ends, so that a small change on the way is not taken for this one.
        bar = math.sqrt(max(symptom.ratio, 1 / symptom.ratio))
        terms = replace(Terms.of(0, 1, 1, self._session.options.budget), least_effect=bar - 1)
        sides = (Workload(pair.old, examined.play), Workload(pair.new, examined.play))
        cost = measure(self._session, *sides, [symptom.cost], terms)[symptom.cost]
        if cost.ratio is None or cost.low is None or cost.high is None:
            return None, cost.reason
        words = f"{cost.ratio:.2f} times, {cost.low:.3g} to {cost.high:.3g}"
        if cost.verdict.is_change and (cost.ratio > 1) == (symptom.ratio > 1):
            return True, words
        is_clear = cost.high < bar if symptom.ratio > 1 else cost.low > 1 / bar
        return (False, words) if is_clear else (None, f"{words}; {cost.reason}")


def _has(found: Behaviour, sought: Behaviour) -> bool | None:
    if found.verdict is sought.verdict is Change.BROKEN:  # an error of another kind is another fault
        return found.error_type == sought.error_type or None
    if found.verdict is sought.verdict is Change.INCONCLUSIVE:
        return _stopped_replaying(found) or None
    if found.verdict is sought.verdict or (found.verdict, sought.verdict) == (Change.CHANGED, Change.ROUNDING):
        return True
    return False if found.verdict in _WITHOUT.get(sought.verdict, _RAN) else None

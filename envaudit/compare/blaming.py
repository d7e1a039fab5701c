"""Names the package that made each change of a finished comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from envaudit.compare.behaviour import examine
from envaudit.compare.culprits import Candidates, Culprit, Symptom, Tester, pair_of, symptoms_of_costs
from envaudit.compare.in_stack import LoadedJob
from envaudit.compare.options import CompareOptions
from envaudit.compare.packages import Packages, Swap
from envaudit.compare.results import BEHAVIOUR, Blame, Change, Comparison, Pairing
from envaudit.core.errors import StackError, UsageError
from envaudit.core.text import clean
from envaudit.core.threads import in_threads, together
from envaudit.runs.costs.timing import Workload, own_workload
from envaudit.runs.plan import Listing, cold, list_targets
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session
from envaudit.stacks.spec import StackSpec
from envaudit.trajectory.play import pack_plays

_WITH_A_CAUSE = (Change.BROKEN, Change.CHANGED, Change.REMOVED, Change.FIXED)
_OF_INTERPRETERS = Blame(detail="an interpreter's packages are tried only by `envaudit bisect`")
_MOVED_SINCE = Blame(detail="the stacks no longer get the packages that were compared")

Causes = dict[str, tuple[Blame, ...]]


def symptoms_of(row: Pairing) -> dict[str, Symptom]:
    found = {str(symptom.cost): symptom for symptom in symptoms_of_costs(row)}
    if row.behaviour.verdict in _WITH_A_CAUSE and row.old_id:
        return {BEHAVIOUR: Symptom(row.behaviour), **found}
    return found


def with_causes(
    comparison: Comparison, options: CompareOptions, old: StackSpec, new: StackSpec, progress: Progress
) -> Comparison:
    """Seeks those that its rows lack, and saves each. Where no package moved, the cause is the user's own code."""
    due = [position for position, row in enumerate(comparison.rows) if row.causes is None and symptoms_of(row)]
    if options.no_causes or not due or not comparison.meta["packages"].keys() - {"python"}:
        return comparison
    rows = list(comparison.rows)
    try:
        for index, causes in _sought(comparison, [rows[position] for position in due], options, (old, new), progress):
            rows[due[index]] = replace(rows[due[index]], causes=causes)
            replace(comparison, rows=tuple(rows)).save()
    except (StackError, UsageError) as error:  # such as an index that does not answer; the verdicts stand
        progress.say(f"The causes could not be sought: {clean(error)}")
    return replace(comparison, rows=tuple(rows))


def _sought(
    comparison: Comparison, rows: list[Pairing], options: CompareOptions, specs: Sequence[StackSpec], progress: Progress
) -> Iterator[tuple[int, Causes]]:
    def all_blamed_on(blame: Blame) -> Iterator[tuple[int, Causes]]:
        return enumerate(dict.fromkeys(symptoms_of(row), (blame,)) for row in rows)

    # Their packages would be sought on the index by name, where a stranger may own the name of a private one.
    if any(spec.interpreter for spec in specs):
        yield from all_blamed_on(_OF_INTERPRETERS)
        return
    ids = tuple(dict.fromkeys(name for row in rows for name in (row.old_id, row.new_id) if name))
    # In Docker, each candidate would need an image of its own.
    options = replace(options, targets=ids, suite="all", limit=0, runtime="venv", executor="local", address=None)
    with Session(options, progress.say) as session:
        old, new = (list_targets(session, session.open(spec), ids, tolerant=True) for spec in specs)
        if _has_moved(comparison.meta["old"]["packages"], old) or _has_moved(comparison.meta["new"]["packages"], new):
            yield from all_blamed_on(_MOVED_SINCE)
            return
        search = _Search(session, old, new)
        # Times need the machine to themselves, so their rows come last, and one at a time.
        is_timed = [any(one.cost and not one.is_counted for one in symptoms_of(row).values()) for row in rows]
        progress.begin("causes", len(rows))
        for wanted, at_once in ((False, session.workers + 1), (True, 1)):
            chosen = [index for index in range(len(rows)) if is_timed[index] is wanted]
            for number, causes in in_threads((partial(search.causes, rows[index]) for index in chosen), at_once):
                packages = dict.fromkeys(blame.package or "not found" for found in causes.values() for blame in found)
                progress.tick(rows[chosen[number]].id, ", ".join(packages))
                yield chosen[number], causes


def _has_moved(compared: dict[str, str], today: Listing) -> bool:
    return any(compared.get(name, version) != version for name, version in today.packages.items())


class _Search:
    def __init__(self, session: Session[CompareOptions], old: Listing, new: Listing) -> None:
        self._session, self._old, self._new = session, old, new
        self._candidates, self._packages = Candidates(session, old), Packages(old, new)
        self._pairs = self._candidates.against(new)

    def causes(self, row: Pairing) -> Causes:
        suspects = self._suspects(row)
        return {key: self._blames(row, symptom, suspects) for key, symptom in symptoms_of(row).items()}

    def _suspects(self, row: Pairing) -> list[str]:
        """The differing packages that the environment loads on either side, the likeliest first."""
        differing, pair = self._packages.differing, pair_of(row, self._pairs)
        if len(differing) < 2 or pair is None or pair.old is None:
            return differing
        workload = own_workload(self._session, pair.old)
        if not isinstance(workload, Workload):
            return differing
        body, subjects = pack_plays([workload.play.bare]), map(cold, filter(None, (pair.old, pair.new)))
        replies = together([partial(self._session.run, subject, LoadedJob(), 1, body) for subject in subjects])
        if any(reply.failure for reply in replies):
            return differing
        own = {name for reply in replies for name in reply.facts.own}
        loaded = {**dict.fromkeys(own, 0), **replies[0].facts.packages, **replies[-1].facts.packages}
        called = {name for reply in replies for name in reply.facts.called}
        # Nearly every environment calls numpy, which seldom changes one. A simulator does, and is compiled.
        ranks = {
            name: (name not in own, name not in called, not size, name == "numpy", -size)
            for name, size in loaded.items()
        }
        return sorted((name for name in differing if name in loaded), key=ranks.__getitem__)

    def _blames(self, row: Pairing, symptom: Symptom, suspects: list[str]) -> tuple[Blame, ...]:
        packages, tester = self._packages, Tester(self._candidates, row, symptom, Progress())
        if len(packages.differing) == 1:
            suspects = packages.differing
        # What is loaded is known for the play of the costs. Another seed's play may load more.
        is_deduced = len(packages.differing) == 1 or (len(suspects) == 1 and symptom.cost is not None)
        if is_deduced and packages.are_all_that_differs:
            return (self._blame(suspects[0]) if symptom.cost else self._with_release(tester, Swap(suspects[0], True)),)
        found = packages.guilty(tester, suspects, partial(self._of_halves, tester, row, symptom, suspects))
        if isinstance(found, Culprit):
            return (Blame(detail=found.detail),)
        if not isinstance(found, Swap):
            return found
        if symptom.cost is not None:
            return (self._blame(found.package),)
        blames = [self._with_release(tester, found)]
        if symptom.behaviour.verdict is Change.CHANGED and found.is_into_old and not tester.is_explained:
            others = [name for name in suspects if name not in (found.package, *found.beside)]
            for swap, shows in packages.also_guilty(tester, others).items():
                if shows:
                    blames.append(self._with_release(tester, swap))
                elif shows is None and (upper := self._upper_half(tester, row, swap.package)):
                    blames += upper[1]
        return tuple(blames)

    def _of_halves(
        self, tester: Tester, row: Pairing, symptom: Symptom, suspects: list[str], package: str
    ) -> tuple[Blame, ...] | None:
        """NEW without this package's update differs from OLD. If it differs from NEW too, each half has a cause."""
        is_change = symptom.cost is None and symptom.behaviour.verdict is Change.CHANGED
        if not (upper := is_change and self._upper_half(tester, row, package)):
            return None
        middle, blames = upper
        lower = _Search(self._session, self._old, middle)
        rest = [name for name in suspects if name in lower._packages.differing]
        return *blames, *lower._blames(row, lower._change(row) or symptom, rest)

    def _upper_half(self, tester: Tester, row: Pairing, package: str) -> tuple[Listing, tuple[Blame, ...]] | None:
        """NEW without this package's update, and the cause; if that behaves differently from NEW."""
        if row.old_id != row.new_id or (spec := self._packages.taken_back(tester, package)) is None:
            return None
        middle = self._candidates.listings[spec.name]
        upper = _Search(self._session, middle, self._new)
        return (middle, upper._blames(row, change, [package])) if (change := upper._change(row)) else None

    def _change(self, row: Pairing) -> Symptom | None:
        """Of the behaviour, between this search's own two stacks."""
        pair = pair_of(row, self._pairs)
        found = examine(self._session, pair.old, pair.new).behaviour if pair and pair.old and pair.new else None
        return Symptom(found) if found and found.verdict is Change.CHANGED else None

    def _with_release(self, tester: Tester, swap: Swap) -> Blame:
        return self._blame(swap.package, self._packages.among_releases(tester, swap).version)

    def _blame(self, package: str, release: str | None = None) -> Blame:
        old, new = (side.packages.get(package) for side in (self._old, self._new))
        if old and new and self._packages.is_local(package):
            return Blame(package, old, new, detail=f"the code of {package}")
        return Blame(package, old, new, release)

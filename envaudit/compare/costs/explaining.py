"""Says why a cost grew, from exact counts, so that the machine's load has no say in it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from envaudit.compare.results import Cost, Counted, Gain, GainOf
from envaudit.core.labels import with_moves
from envaudit.core.measurement import MAKE, RESET, STEP, Counts, short
from envaudit.runs.costs.timing import Workload
from envaudit.runs.session import Session
from envaudit.runs.settings import Settings
from envaudit.trajectory.play import pack_plays
from envaudit.worker.jobs.functions import Functions, FunctionsJob, Work

_TRACED_CALLS = {STEP: 250, RESET: 32, MAKE: 2}
_TRACED_SECONDS = 1.0
_MOST_OF_A_KIND = 3
_LEAST_SHARE = 0.01
"""Of all that the cost does. A smaller gain explains nothing."""
_INTERPRETER = ("python", "libpython")
"""Its instructions are those of the Python functions, which are named themselves."""


def explained(session: Session[Settings], old: Workload, new: Workload, name: str, cost: Cost) -> Cost:
    def traced(workload: Workload, job: FunctionsJob) -> Functions:
        return session.run(workload.subject, job, 1, pack_plays([workload.play.bare])).facts

    after = traced(new, FunctionsJob(name, _TRACED_CALLS[name], _TRACED_SECONDS))
    before = traced(old, FunctionsJob(name, after.calls))
    if not after.calls or before.calls != after.calls:
        return cost
    return replace(cost, gains=in_order(python_gains(before.work, after.work, after.calls), cost.instructions))


def in_order(python: list[Gain], counted: Counted | None) -> tuple[Gain, ...]:
    """Compiled libraries come first where they have most of the further instructions."""
    if counted is None:
        return tuple(python)
    in_libraries = sum(gain.new - gain.old for gain in counted.gains)
    is_native = 2 * in_libraries > (counted.new or 0) - (counted.old or 0)
    return (*counted.gains, *python) if is_native else (*python, *counted.gains)


def python_gains(old: Mapping[str, Work], new: Mapping[str, Work], calls: int) -> list[Gain]:
    """First the functions that are called more often, and then those that do more in each call."""
    old = with_moves(old, new)
    least = _LEAST_SHARE * sum(work.bytecodes for work in old.values())
    called, longer = [], []
    for label, after in new.items():
        before = old.get(label, Work())
        if after.calls > before.calls:
            gain = Gain(label, GainOf.CALLS, short(before.calls / calls), short(after.calls / calls))
            called.append(((after.below - before.below, after.calls - before.calls), gain))
        elif after.bytecodes - before.bytecodes > least:
            gain = Gain(label, GainOf.BYTECODES, short(before.bytecodes / calls), short(after.bytecodes / calls))
            longer.append(((after.bytecodes - before.bytecodes, 0), gain))
    # A built-in function has no bytecodes, and any of them may be dear.
    called = [(size, gain) for size, gain in called if size[0] > least or not new[gain.function].bytecodes]
    ranked = (sorted(found, key=lambda pair: pair[0], reverse=True) for found in (called, longer))
    return [gain for found in ranked for _, gain in found[:_MOST_OF_A_KIND]]


def native_gains(old: Counts, new: Counts, name: str, calls: int) -> tuple[Gain, ...]:
    """The libraries that gained instructions, each with the function that gained most. Only Valgrind knows them."""
    before, after = (Counter(counts.functions.get(name, {})) for counts in (old, new))
    ours, theirs = _by_library(before), _by_library(after)
    gains = []
    for library, gained in (theirs - ours).most_common():
        if gained > _LEAST_SHARE * before.total() and not library.startswith(_INTERPRETER):
            functions = [label.partition(":") for label, _ in (after - before).most_common()]
            most = next((function for owner, _, function in functions if owner == library), "")
            label = f"{library} (most in {most})" if most else library
            gains.append(Gain(label, GainOf.INSTRUCTIONS, round(ours[library] / calls), round(theirs[library] / calls)))
    return tuple(gains[:_MOST_OF_A_KIND])


def _by_library(functions: Counter[str]) -> Counter[str]:
    libraries: Counter[str] = Counter()
    for label, instructions in functions.items():
        libraries[label.partition(":")[0]] += instructions
    return libraries

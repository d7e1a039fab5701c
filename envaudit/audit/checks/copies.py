"""The copies phase: whether a copy that is taken in mid-episode goes on as the original does. Planners rely on that."""

import itertools
import pkgutil
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from string import Template

from envaudit.audit.cases import Script
from envaudit.audit.checks.base import Check, Context
from envaudit.audit.in_stack.copies import CopyJob, Way
from envaudit.audit.reproducers.literals import field_source
from envaudit.audit.rows import Coverage
from envaudit.core import protocol
from envaudit.core.jobs import Ending
from envaudit.core.threads import together
from envaudit.trajectory.difference import first_difference
from envaudit.trajectory.play import Play
from envaudit.trajectory.record import Trajectory, read_trajectories
from envaudit.worker.apis import api_named
from envaudit.worker.embedding import source_of_code

_LATEST_STEP, _STEPS_AFTER = 40, 100
_NAMES = {Way.DEEPCOPY: "a deep copy", Way.PICKLE: "a pickle", Way.SPEC: "one rebuilt from its spec"}
_COPIES = {Way.DEEPCOPY: "copy.deepcopy(env)", Way.PICKLE: "pickle.loads(pickle.dumps(env))"}
_VALUES = Template("""
def values(results):
    found = []
    try:
        for result in results:
            with contextlib.suppress(LookupError, AttributeError, TypeError):
                value = $field
                found.append(repr(value.tolist() if hasattr(value, "tolist") else value))
    except Exception as error:
        found.append(repr(error))
    return found


def copy_of(env):
    try:
        return $copy
    except Exception as error:
        fail(f"it cannot be copied: {error!r}")
""")
_GOES_ON = Template("""

class Resumed:
    \"\"\"Lets `play` go on with an environment, as its first reset does nothing.\"\"\"

    def __init__(self, env):
        self.resumed, self.has_begun = env, False

    def __getattr__(self, name):
        return getattr(self.resumed, name)

    def reset(self, **arguments):
        has_begun, self.has_begun = self.has_begun, True
        return self.resumed.reset(**arguments) if has_begun else (None, {})


def begun():
    env = make()
    list(play(env, SEED, ACTIONS[:$step]))
    return env


def rest(env):
    return values(itertools.islice(play(Resumed(env), SEED, ACTIONS[$step:]), 1, None))


if __name__ == "__main__":
    expected, env = rest(begun()), begun()
    if rest(copy_of(env)) != expected:
        fail("the copy does not go on as the original would")
    if rest(env) != expected:
        fail("playing the copy has disturbed the original")
    print("The copy is exact.")
""")
_REBUILT = """

if __name__ == "__main__":
    if values(play_again(copy_of(make()))) != values(play_again(make())):
        fail("the rebuilt environment plays differently")
    print("Both environments agree.")
"""


class Fidelity(StrEnum):
    EXACT = "exact"
    DIFFERS = "differs"
    REFUSED = "refused"


@dataclass(frozen=True)
class Fidelities:
    step: int
    """After which the copies were taken."""
    ways: dict[Way, Fidelity]

    def __str__(self) -> str:
        return ", ".join(f"{way.value} {fidelity}" for way, fidelity in self.ways.items())


@dataclass(frozen=True)
class _Result:
    way: Way
    fidelity: Fidelity | None
    """None if we could not tell."""
    detail: str = ""
    script: Script | None = None


class Copies(Check):
    runs_in_background = True

    def run(self, context: Context) -> None:
        evidence, known = context.evidence, context.references[0]
        if api_named(context.description.api).is_compiled:
            evidence.find_needless("copies", "its state is an immutable value, so no copy is needed")
            return
        step = _middle_of_an_episode(known.trajectory)
        ways = [way for way in Way if way is not Way.SPEC or context.probed.can_be_rebuilt]
        results = together([partial(_try, context, way, step, known.play.cut(step + _STEPS_AFTER)) for way in ways])
        for fidelity in (Fidelity.DIFFERS, Fidelity.REFUSED):
            # Most wrappers do not record their arguments in the spec, and nothing promises that they do.
            noted = [result for result in results if (result.way, fidelity) != (Way.SPEC, Fidelity.REFUSED)]
            if found := [result for result in noted if result.fidelity is fidelity]:
                details = [
                    f"{' or '.join(_NAMES[result.way] for result in alike)} {detail}"
                    for detail, alike in itertools.groupby(found, lambda result: result.detail)
                ]
                evidence.note(f"copy-{fidelity}", "; ".join(details), found[0].script)
        for result in results:
            if result.fidelity is None:
                evidence.skip("copies", result.detail)
        evidence.cover_own(
            "copies", Fidelities(step, {result.way: result.fidelity for result in results if result.fidelity})
        )

    @staticmethod
    def coverage_words(coverage: Coverage) -> list[str]:
        fidelities = coverage.of("copies", Fidelities)
        return [f"copies: {fidelities}"] if fidelities and fidelities.ways else []


def _middle_of_an_episode(trajectory: Trajectory) -> int:
    """Of the longest among the first. Where each step ends one, it is the reset."""
    ends = [
        0,
        *(step for step in trajectory.endings if step <= 2 * _LATEST_STEP),
        min(trajectory.steps, 2 * _LATEST_STEP),
    ]
    start, end = max(itertools.pairwise(ends), key=lambda span: span[1] - span[0])
    return (start + end) // 2


def _try(context: Context, way: Way, step: int, play: Play) -> _Result:
    runner, known = context.runner.varied(closes=False, is_tampered=True), context.references[0].trajectory
    reply = runner.run(CopyJob(runner.terms, way, step), f"copies {way.value}", protocol.PROBE_HASH_SEED, [play])
    facts, failure = reply.facts, reply.failure
    taken = "" if way is Way.SPEC else f"taken after step {step} of seed {play.seed} "

    def result(fidelity: Fidelity, detail: str, field: str = "observation", steps: int = play.steps) -> _Result:
        source, end = "", _GOES_ON.substitute(step=step)
        copy = _COPIES.get(way, "")
        if way is Way.SPEC:
            rebuild = pkgutil.resolve_name(facts.rebuilder)
            source, copy, end = source_of_code(rebuild), f"{rebuild.__name__}(env)", _REBUILT
        end = source + _VALUES.substitute(field=field_source(field)[0], copy=copy) + end
        return _Result(way, fidelity, detail, Script(end, play.cut(steps), protocol.PROBE_HASH_SEED))

    if failure is not None and failure.ending in (Ending.UNUSABLE, Ending.INTERNAL):
        return _Result(way, None, failure.message)
    if facts.refusal is not None:
        return result(Fidelity.REFUSED, f"cannot be made: {facts.refusal}", steps=step + 1)
    if not facts.is_copied:
        return _Result(way, Fidelity.REFUSED, f"cannot be made: {failure and failure.message}")
    trajectories = read_trajectories(reply.journal)
    faults = ("plays differently" if way is Way.SPEC else "does not go on as the original", "disturbs the original")
    for trajectory, fault in zip(trajectories, faults, strict=False):
        if (difference := first_difference(known, trajectory, runner.leniency)) is not None:
            gap = difference.gap
            detail = f"{taken}{fault}: at step {difference.step}, {gap.field} is {gap.right} and not {gap.left}"
            steps = (
                difference.steps_needed + 1 if fault == faults[0] else play.steps
            )  # any step of the copy may disturb
            return result(Fidelity.DIFFERS, detail, gap.array or gap.field, steps)
        if facts.error is not None:
            return result(Fidelity.DIFFERS, f"{taken}{fault}: {facts.error}")
    if failure is not None:
        return result(Fidelity.DIFFERS, f"{taken}{faults[min(1, len(trajectories))]}: {failure.message}")
    return _Result(way, Fidelity.EXACT)

"""From two plays that differ to a case: proves that the history did it, cuts that down, and names the cause."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from envaudit.audit.cases import Case, difference_finding, divergence_case
from envaudit.audit.checks.base import Context
from envaudit.audit.diagnosis.causes import CauseFinder
from envaudit.audit.in_stack.diagnosis import AttributesJob
from envaudit.audit.rows import Finding, Verdict
from envaudit.core.causes import GLOBAL_GENERATORS, Cause
from envaudit.core.text import counted
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.trajectory.difference import Difference
from envaudit.trajectory.play import Play, Side

_LIBRARIES = {Cause.GLOBAL_NUMPY_RNG: "np.random", Cause.GLOBAL_PYTHON_RNG: "random", Cause.GLOBAL_TORCH_RNG: "torch"}
_MARGIN_STEPS = 100
"""A shorter history may move the difference, so the play goes on this far beyond it."""
_MOST_NAMED = 5
T = TypeVar("T")


def settle(context: Context, phase: str, ours: Side, theirs: Side) -> Case | None:
    """It is a leak only if the play alone is steady and the history gives the difference again. Else it diverges."""
    runner = context.runner.varied(closes=False)
    difference = runner.part(ours, theirs)
    if difference is None:
        return None
    steps = difference.steps_needed + _MARGIN_STEPS
    longer = max(ours.play, theirs.play, key=lambda play: (play.steps, not play.rests))
    alone, other = (
        runner.play(f"{phase} alone", side.rollout.hash_seed, [longer.bare.cut(steps)]).last for side in (ours, theirs)
    )
    if unsteady := runner.part(alone, other):
        return divergence_case(runner, phase, unsteady, alone, other)
    for side in (ours, theirs):
        if runner.part(alone, side) is None:
            continue
        *history, play = side.scene
        again = runner.play(f"{phase} again", side.rollout.hash_seed, [*history, play.cut(steps)]).last
        if runner.part(alone, again) is not None and (history or play.draws or play.beside):
            return _Leak(runner, phase, alone, again).case(context.announce)
        if unsteady := runner.part(side, again) or runner.part(side, alone):
            return divergence_case(runner, phase, unsteady, side, again)
    return None


class _Leak:
    def __init__(self, runner: PlayRunner[Settings], phase: str, alone: Side, disturbed: Side) -> None:
        self._runner, self._phase, self._alone, self._shown = runner, phase, alone, disturbed
        self._hash_seed = alone.rollout.hash_seed

    def _shows(self, history: Sequence[Play], play: Play) -> bool:
        side = self._runner.play(f"{self._phase} narrow", self._hash_seed, [*history, play]).last
        shows = self._runner.part(self._alone, side) is not None
        if shows:
            self._shown = side
        return shows

    def case(self, announce: Callable[[Finding], None]) -> Case:
        announce(self._finding(self._difference()))
        self._cut_down()
        cause = self._cause()
        *history, play = self._shown.scene
        difference = self._runner.with_values(self._difference(), self._alone, self._shown)
        play = play.reaching(difference.steps_needed)
        finding = replace(self._finding(difference), cause=cause, attributes=self._attributes(cause, history, play))
        case = Case(finding, (*history, play), (self._hash_seed,), difference.gap, remainder=self._runner.remainder)
        places = CauseFinder(self._runner, case).callers(cause) if cause in GLOBAL_GENERATORS else ()
        return case.with_finding(places=places)

    def _difference(self) -> Difference:
        difference = self._runner.part(self._alone, self._shown)
        assert difference is not None
        return difference

    def _finding(self, difference: Difference) -> Finding:
        *history, play = self._shown.scene
        sides = ("on a new instance", _circumstance(history, play))
        return difference_finding(Verdict.LEAKY, self._phase, play.seed, difference, sides)

    def _cut_down(self) -> None:
        *history, play = self._shown.scene
        allowance = Allowance(tries=60)
        if not history or ((play.draws or play.beside) and self._shows([], play)):
            if (other := play.beside) is not None:
                shortest(other.steps, lambda steps: self._shows([], replace(play, beside=other.cut(steps))), allowance)
            return
        history = shrink(history, lambda fewer: self._shows(fewer, play), allowance)

        def shows_with(index: int, steps: int) -> bool:
            return self._shows([*history[:index], history[index].cut(steps), *history[index + 1 :]], play)

        for index, earlier in enumerate(history):
            history[index] = earlier.cut(shortest(earlier.steps, partial(shows_with, index), allowance))

    def _cause(self) -> Cause:
        *history, play = self._shown.scene
        is_own = any(earlier.instance == play.instance for earlier in history)
        is_pure = not any(part.draws or part.beside or part.instance != play.instance for part in (*history, play))
        if is_pure and not self._shows([replace(earlier, instance=play.instance + 1) for earlier in history], play):
            return Cause.STATE_LEAK
        for generator in GLOBAL_GENERATORS:
            if self._shows([], replace(play.bare, draws=(generator,))):
                return generator
        return Cause.SHARED_STATE if is_pure or not is_own else Cause.UNKNOWN

    def _attributes(self, cause: Cause, history: list[Play], play: Play) -> tuple[str, ...]:
        """Those that cure a state leak when they get a new instance's values; or the shared ones that changed."""
        if cause not in (Cause.STATE_LEAK, Cause.SHARED_STATE):
            return ()
        is_own = cause is Cause.STATE_LEAK
        plays = [replace(earlier, instance=0) for earlier in history] if is_own else [*history, play]
        job = AttributesJob(self._runner.terms)
        facts = self._runner.run(job, f"{self._phase} attributes", self._hash_seed, plays).facts
        names = facts.own if is_own else facts.shared

        def cures(restored: list[str]) -> bool:
            whole = replace(self._shown.play, restores=tuple(restored))
            runner = self._runner.varied(is_tampered=True)
            side = runner.play(f"{self._phase} restore", self._hash_seed, [*history, whole]).last
            return side.trajectory.complete and self._runner.part(self._alone, side) is None

        if is_own:
            allowance = Allowance(tries=40)
            if names and cures(names):
                names = shrink(names, cures, allowance)
            else:  # some attributes cannot be moved without others
                names = next(([name] for name in names if allowance.take() and cures([name])), [])
        return tuple(names) if len(names) <= _MOST_NAMED else ()


def _circumstance(history: list[Play], play: Play) -> str:
    own = [earlier for earlier in history if earlier.instance == play.instance]
    parts = []
    if own:
        steps = sum(earlier.steps * earlier.repeats for earlier in own)
        seeds = f"seed {own[0].seed}" if len(own) == 1 else counted(len(own), "seed")
        done = f"played {counted(steps, 'step')} of {seeds}" if steps else f"was reset with {seeds}"
        if (repeats := sum(earlier.repeats for earlier in own)) > len(own):
            done += f", in {counted(repeats, 'play')}"
        if any(earlier.options is not None for earlier in own):
            done += " with reset options"
        is_illegal = any(earlier.illegal_step is not None and earlier.steps > 0 for earlier in own)
        parts.append(f"on one that {done}, one of them illegal" if is_illegal else f"on one that {done}")
    if len(own) < len(history):
        parts.append("after another instance was used")
    if play.beside:
        parts.append("when another instance is used or closed between its calls")
    if play.draws:
        parts.append(f"when the caller also draws from {' and '.join(_LIBRARIES[name] for name in play.draws)}")
    return " and ".join(parts)


class Allowance:
    """Bounds the experiments of one search. Past it the input stays as it is: longer, and still failing."""

    def __init__(self, tries: int = 60) -> None:
        self._tries = tries

    def take(self) -> bool:
        self._tries -= 1
        return self._tries >= 0


def shrink(items: Sequence[T], fails: Callable[[list[T]], bool], allowance: Allowance) -> list[T]:
    """A part of the items that still fails, and from which no single one can go. The last items are tried first."""
    kept = list(items)
    for size in (1, 2, 4):
        if size < len(kept) and allowance.take() and fails(kept[-size:]):
            kept = kept[-size:]
    size = max(1, len(kept) // 2)
    while len(kept) > 1:
        before, start = len(kept), 0
        while start < len(kept):
            rest = kept[:start] + kept[start + size :]
            if rest and allowance.take() and fails(rest):
                kept = rest
            else:
                start += size
        if size == 1 and len(kept) == before:
            break
        size = max(1, size // 2)
    return kept


def shortest(most: int, fails: Callable[[int], bool], allowance: Allowance) -> int:
    """The first of the lengths 0, 1, 2, 4, 8 and so on that still fails."""
    length = 0
    while length < most and allowance.take():
        if fails(length):
            return length
        length = 2 * length or 1
    return most

"""The reuse and siblings phases: known plays again, after earlier use and among disturbances.

A healthy environment meets all of them in one process. Only a difference there has each tried on its own.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from envaudit.audit.cases import Case, failure_case, require_judgeable
from envaudit.audit.checks.base import Check, Context
from envaudit.audit.diagnosis.leaks import settle
from envaudit.audit.rows import Coverage, Verdict
from envaudit.core import protocol
from envaudit.core.causes import GLOBAL_GENERATORS
from envaudit.core.jobs import Ending
from envaudit.core.seeding import remakes
from envaudit.core.target import Description
from envaudit.core.text import counted
from envaudit.trajectory.play import Play, Rollout, Side
from envaudit.trajectory.record import Trajectory
from envaudit.worker.apis import api_named

_OUR_HASH_SEED, _SWEEP_HASH_SEED = protocol.CHECK_HASH_SEED, protocol.PROBE_HASH_SEED
_SIBLING_STEPS = 300
"""It is then closed, while the play that it disturbs goes on."""
_ILLEGAL_STEPS, _STEPS_AFTER_ILLEGAL = (0, 1, 4), 300
_LEAST_STEPS = 30
_SWEEP_SEEDS, _LEAST_SWEEP_SEEDS, _SWEEP_STEPS = 100, 6, 2000
"""The sweep is short plays of many seeds. `--budget` scales the seeds and the steps. Every amount is a count, so a slow
or busy machine does the same work."""
_LENGTHS = (0.5, 2, 0, 0.2, 4, 0.3, 0)
"""Of cut-off plays, as multiples of their mean."""
_WHOLE_EVERY = 5
_MADE_IN_TURN = 6
"""So many instances are made and closed in one process before the forks begin. That warms its caches, and shows a
fault of closing one instance and making the next."""
_LAST_SEEDS = 3
"""So many of the sweep come after the long plays."""

Entry = tuple[Play, Side | None]
"""A play, and what it must give."""


@dataclass(frozen=True)
class _Trial:
    rollout: Rollout
    compared: list[tuple[Side, Side]]
    suspects: list[tuple[Side, Side]]


class Leaks(Check):
    @staticmethod
    def coverage_words(coverage: Coverage) -> list[str]:
        words = []
        if coverage.reuse_seeds is not None:
            words.append(f"{counted(coverage.reuse_seeds, 'seed')} on a used instance")
            if coverage.illegal_moves:
                words[-1] += f", after {counted(coverage.illegal_moves, 'illegal move')} too"
        if coverage.sibling_steps:
            words.append(f"{counted(coverage.sibling_steps, 'step')} beside a sibling")
        return words

    def run(self, context: Context) -> None:
        self._context, self._evidence, self._references = context, context.evidence, context.references
        self._options = context.runner.session.options
        self._runner = context.runner.varied(closes=False)
        self._known_cases = len(context.evidence.cases)
        first, *others = context.references
        self._long: list[Entry] = [(replace(first.play, rests=True), first)]
        self._long += [(_to_an_ending(self._cut(side, protocol.REPLAY_STEPS), side), side) for side in others]
        # The first may be the first time that the instance gets there, and the second cannot be.
        self._long[1:1] = [(side.play, side) for side in context.explored for _ in range(2)]
        reuse, siblings = (phase in context.phases for phase in ("reuse", "siblings"))
        if reuse and (reason := _why_nothing_is_reused(context.description)):
            self._evidence.find_needless("reuse", reason)
            reuse = False
        if not (reuse or siblings):
            return
        swept = self._sweep() if reuse else []
        long = self._long if reuse else self._long[:1]
        before: list[Entry] = []
        if siblings:
            before = self._after_sibling(self._references[0].play.cut(10))
            long = [(replace(play, draws=GLOBAL_GENERATORS), side) for play, side in long]
            long[0] = (replace(long[0][0], beside=self._sibling(2)), long[0][1])
        phase = "reuse" if reuse else "siblings"
        together = self._try(phase, [*before, *_history(swept, long)])
        if siblings:
            self._evidence.cover(sibling_steps=self._sibling(2).steps)
        if reuse:
            self._cover_reuse(together)
        if together.suspects or together.rollout.failure or together.rollout.facts.sibling_failure is not None:
            if siblings:
                self._try_siblings(together)
            if reuse:
                self._try_reuse(swept)
            if not self._has_found and not (siblings and self._is_crowded(together)):
                self._judge(phase, together)
        if reuse and self._evidence.is_masked and not self._has_found:
            self._try_illegal_moves()

    @property
    def _has_found(self) -> bool:
        return len(self._evidence.cases) > self._known_cases

    def _cut(self, side: Side, steps: int) -> Play:
        return side.play.cut(max(_LEAST_STEPS, round(steps * self._options.budget)))

    def _sibling(self, instance: int) -> Play:
        play = self._cut(self._references[-1], _SIBLING_STEPS).cut(_SIBLING_STEPS)
        return replace(play, instance=instance, closes=self._context.runner.subject.closes)

    def _after_sibling(self, play: Play) -> list[Entry]:
        return [(replace(self._sibling(1).cut(50), closes=False), None), (play, self._references[0])]

    def _try(self, label: str, entries: Sequence[Entry]) -> _Trial:
        rollout = self._runner.play(label, _OUR_HASH_SEED, [play for play, _ in entries])
        require_judgeable(rollout.failure)
        self._evidence.note_mishaps(rollout)
        compared = [(side, known) for side, (_, known) in zip(rollout.sides, entries, strict=False) if known]
        return _Trial(rollout, compared, [pair for pair in compared if self._runner.part(*pair)])

    def _judge(self, phase: str, trial: _Trial, rate: tuple[int, ...] = ()) -> None:
        # An early difference makes the shortest reproducer.
        for ours, known in sorted(trial.suspects, key=self._earliness)[:3]:
            if case := settle(self._context, phase, ours, known):
                self._add(case.with_finding(rate=rate) if case.finding.kind is Verdict.LEAKY else case)
                break
        failure = trial.rollout.failure
        # Once a play has gone another way, its stored moves may be illegal, of which native code can die.
        if failure is not None and not (trial.suspects and (failure.was_raised or self._evidence.is_masked)):
            self._evidence.add(failure_case(trial.rollout, phase))

    def _earliness(self, pair: tuple[Side, Side]) -> int:
        difference = self._runner.part(*pair)
        return pair[0].index + (difference.step if difference else 0)

    def _add(self, case: Case | None) -> None:
        known = {(old.finding.kind, old.finding.cause) for old in self._evidence.cases}
        if case is not None and (case.finding.kind, case.finding.cause) not in known:
            self._evidence.add(case)

    def _sweep(self) -> list[Entry]:
        known = [side.trajectory for side in self._references]
        plays = _sweep_plays(self._options.budget, known, self._runner.replay_steps)
        return [(side.play.bare, side) for side in self._without_history(plays)]

    def _play_on_new(self, plays: Sequence[Play], forks: bool) -> Rollout:
        """In reverse order, so that what the process has done before differs too from what the used instance saw."""
        placed = []
        for number, play in enumerate(reversed(plays)):
            if forks and number >= _MADE_IN_TURN:
                placed.append(replace(play, instance=_MADE_IN_TURN, is_forked=True))
            else:
                placed.append(replace(play, instance=number, closes=True))
        rollout = self._context.runner.play("reuse new", _SWEEP_HASH_SEED, placed)
        if rollout.facts.fork_failed:  # which may be the fork's doing
            return self._play_on_new(plays, forks=False)
        return rollout

    def _without_history(self, plays: Sequence[Play]) -> list[Side]:
        """The plays that came through, in their order."""
        # Each fork would import and load a policy anew.
        rollout = self._play_on_new(plays, forks=self._options.policy is None)
        if rollout.facts.ran_foreign_code and rollout.sides:
            rollout = self._play_on_new([side.play.bare for side in reversed(rollout.sides)], forks=True)
        require_judgeable(rollout.failure)
        sides = [side for side in reversed(rollout.sides) if side.trajectory.complete]
        if rollout.failure is None:
            return sides
        self._examine_failure(rollout)
        if not self._has_found:  # such as where a process can hold only one
            played = {side.trajectory.seed for side in sides}
            sides[:0] = filter(None, (self._alone(play) for play in plays if play.seed not in played))
        return sides

    def _alone(self, play: Play) -> Side | None:
        """In a process of its own. None once a play has failed."""
        if self._has_found:
            return None
        side = self._runner.play("reuse new", _SWEEP_HASH_SEED, [play]).last
        if side.rollout.facts.ran_foreign_code and side.trajectory.complete:
            side = self._runner.play("reuse new", _SWEEP_HASH_SEED, [side.play]).last
        self._evidence.add(failure_case(side.rollout, "reuse"))
        return None if side.rollout.failure else side

    def _examine_failure(self, rollout: Rollout) -> None:
        """A further seed failed: by itself, or because of what the process had done."""
        side = next((side for side in rollout.sides if not side.trajectory.complete), None)
        alone = side and self._runner.play("reuse alone", _SWEEP_HASH_SEED, [side.play.bare])
        if alone and alone.failure is not None:
            self._evidence.add(failure_case(alone, "reuse"))
        elif side and alone and side.raised:
            self._add(settle(self._context, "reuse", side, alone.last))
        elif not self._is_crowded(_Trial(rollout, [], [])):
            self._evidence.add(failure_case(rollout, "reuse"))

    def _is_crowded(self, trial: _Trial) -> bool:
        """Whether all that went wrong is that a further instance was refused, or had no room. That is a note."""
        failure, obstacle = trial.rollout.failure, trial.rollout.facts.sibling_failure
        if failure is not None:
            is_refusal = failure.ending is Ending.MEMORY or (failure.stage != "play" and failure.was_raised)
            obstacle = failure.message if is_refusal else None
        if obstacle and not trial.suspects:
            self._evidence.note("no-sibling", f"a further instance does not run in the same process: {obstacle}")
        return bool(obstacle) and not trial.suspects

    def _cover_reuse(self, trial: _Trial) -> None:
        seeds = {side.trajectory.seed for side, _ in trial.compared}
        steps = sum(side.trajectory.steps for side, _ in trial.compared)
        self._evidence.cover(reuse_seeds=len(seeds), reuse_steps=steps, illegal_moves=0)

    def _try_reuse(self, swept: list[Entry]) -> None:
        trial = self._try("reuse", _history(swept, self._long))
        self._cover_reuse(trial)
        seeds, showing = ({known.trajectory.seed for _, known in pairs} for pairs in (trial.compared, trial.suspects))
        self._judge("reuse", trial, (len(showing), len(seeds)) if showing else ())

    def _try_siblings(self, together: _Trial) -> None:
        """Draws come first: a sibling that draws from a global generator is only that fault again."""
        known = self._references[0]
        partings = [self._runner.part(*pair) for pair in together.suspects if pair[1] is known]
        needed = max((difference.steps_needed for difference in partings if difference), default=protocol.REPLAY_STEPS)
        play = known.play.cut(max(needed, self._cut(known, protocol.REPLAY_STEPS).steps))
        self._judge("siblings", self._try("siblings draws", [(replace(play, draws=GLOBAL_GENERATORS), known)]))
        for entries in ([(replace(play, beside=self._sibling(1)), known)], self._after_sibling(play)):
            if self._has_found:
                return
            trial = self._try("siblings", entries)
            if self._is_crowded(trial):
                self._evidence.cover(sibling_steps=0)
                return
            self._judge("siblings", trial)

    def _try_illegal_moves(self) -> None:
        entries: list[Entry] = []
        for step, side in zip(_ILLEGAL_STEPS, self._references, strict=True):
            entries.append((Play(step + 2, step + 30, rests=True, illegal_step=step), None))
            entries.append((self._cut(side, _STEPS_AFTER_ILLEGAL), side))
        trial = self._try("reuse illegal", entries)
        self._evidence.cover(illegal_moves=trial.rollout.facts.illegal_moves)
        failure = trial.rollout.failure
        if failure is not None and not trial.suspects and len(trial.rollout.sides) % 2:
            self._evidence.note("illegal-move-fatal", f"an illegal move is not survived: {failure.message}")
        else:
            self._judge("reuse", trial)


def _why_nothing_is_reused(description: Description) -> str | None:
    if remakes(description.seeding):
        return "a seeded reset makes a new instance, so none is reused"
    if api_named(description.api).is_compiled:
        return "its compiled functions keep no state, so nothing is reused"
    return None


def _to_an_ending(play: Play, known: Side) -> Play:
    """So that the next seeded reset follows a finished episode."""
    endings = [step for step in known.trajectory.endings if play.steps // 2 <= step <= play.steps]
    return replace(play.cut(max(endings, default=play.steps)), rests=True)


def _history(swept: list[Entry], long: list[Entry]) -> list[Entry]:
    return [*swept[:-_LAST_SEEDS], *long, *swept[-_LAST_SEEDS:]]


def _sweep_plays(budget: float, known: Sequence[Trajectory], most_steps: int) -> list[Play]:
    """Seeds from 0 up. Most episodes are cut off; where the known ones end, some are played to their end."""
    count = max(_LEAST_SWEEP_SEEDS, round(_SWEEP_SEEDS * budget))
    steps = max(2 * count, round(_SWEEP_STEPS * budget))
    ended = sum(len(set(trajectory.endings)) for trajectory in known)
    episode = sum(trajectory.steps for trajectory in known) // ended + 1 if ended else 0
    wholes = max(1, min(count // _WHOLE_EVERY, int(0.6 * steps / episode))) if episode else 0
    mean = max(count, steps - wholes * episode) / (count - wholes)
    lengths, plays = itertools.cycle(_LENGTHS), []
    for seed in range(count):
        if seed % _WHOLE_EVERY == 1 and seed // _WHOLE_EVERY < wholes:
            length = 3 * episode
        else:
            # Some leaks show only from step 1. Every fourteenth play has no step: a reset straight after a reset.
            length = max(int(next(lengths) * mean), int(seed % 14 != 13))
        plays.append(Play(seed, min(length, most_steps), rests=True))
    return plays

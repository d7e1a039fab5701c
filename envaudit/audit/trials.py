"""The reuse and siblings phases: known plays again, after earlier use and among disturbances.

A healthy environment meets all of them in one process. Only a difference there has each tried on its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from envaudit.audit import sweep
from envaudit.audit.cases import Case, Dossier, failure_case, require_judgeable
from envaudit.audit.diagnosis.leaks import settle
from envaudit.audit.rollouts import AuditRunner
from envaudit.audit.rows import Verdict
from envaudit.core import protocol
from envaudit.core.causes import GLOBAL_GENERATORS
from envaudit.core.jobs import Ending
from envaudit.trajectory.play import Play
from envaudit.trajectory.rollout import Rollout, Side

_OUR_HASH_SEED, _SWEEP_HASH_SEED = protocol.CHECK_HASH_SEED, protocol.PROBE_HASH_SEED
_SIBLING_STEPS = 300
"""It is then closed, while the play that it disturbs goes on."""
_ILLEGAL_STEPS, _STEPS_AFTER_ILLEGAL = (0, 1, 4), 300
_LEAST_STEPS = 30
_LAST_SEEDS = 3
"""So many of the sweep come after the long plays."""

Entry = tuple[Play, Side | None]
"""A play, and what it must give."""


@dataclass(frozen=True)
class _Trial:
    rollout: Rollout
    compared: list[tuple[Side, Side]]
    suspects: list[tuple[Side, Side]]

    @property
    def is_clean(self) -> bool:
        return not (self.suspects or self.rollout.failure or self.rollout.facts.sibling_failure is not None)


class Trials:
    def __init__(self, runner: AuditRunner, dossier: Dossier, references: Sequence[Side]) -> None:
        self._options = runner.session.options
        self._single, self._runner = runner, runner.varied(closes=False)
        self._dossier, self._references = dossier, references
        self._known_cases = len(dossier.cases)
        first, *others = references
        self._long: list[Entry] = [(replace(first.play, rests=True), first)]
        self._long += [(_to_an_ending(self._cut(side, protocol.REPLAY_STEPS), side), side) for side in others]

    def run(self, is_masked: bool) -> None:
        reuse, siblings = (phase in self._options.planned_phases for phase in ("reuse", "siblings"))
        swept = self._sweep() if reuse else []
        long = self._long if reuse else self._long[:1]
        before: list[Entry] = []
        if siblings:
            before = self._after_sibling(self._references[0].play.cut(10))
            long = [(replace(play, draws=GLOBAL_GENERATORS), side) for play, side in long]
            long[0] = (replace(long[0][0], beside=self._sibling(2)), long[0][1])
        together = self._try("reuse" if reuse else "siblings", [*before, *_history(swept, long)])
        if siblings:
            self._dossier.cover(sibling_steps=self._sibling(2).steps)
        if reuse:
            self._cover_reuse(together)
        if not together.is_clean:
            if siblings:
                self._try_siblings(together)
            if reuse:
                self._try_reuse(swept)
            if not self._has_found and not (siblings and self._is_crowded(together)):
                self._judge("reuse" if reuse else "siblings", together)
        if reuse and is_masked and not self._has_found:
            self._try_illegal_moves()

    @property
    def _has_found(self) -> bool:
        return len(self._dossier.cases) > self._known_cases

    def _cut(self, side: Side, steps: int) -> Play:
        return side.play.cut(max(_LEAST_STEPS, round(steps * self._options.budget)))

    def _sibling(self, instance: int) -> Play:
        play = self._cut(self._references[-1], _SIBLING_STEPS).cut(_SIBLING_STEPS)
        return replace(play, instance=instance, closes=self._single.subject.closes)

    def _after_sibling(self, play: Play) -> list[Entry]:
        return [(replace(self._sibling(1).cut(50), closes=False), None), (play, self._references[0])]

    def _try(self, label: str, entries: Sequence[Entry]) -> _Trial:
        rollout = self._runner.play(label, _OUR_HASH_SEED, [play for play, _ in entries])
        require_judgeable(rollout.failure)
        self._dossier.hear(rollout)
        compared = [(side, known) for side, (_, known) in zip(rollout.sides, entries, strict=False) if known]
        return _Trial(rollout, compared, [pair for pair in compared if self._runner.part(*pair)])

    def _judge(self, phase: str, trial: _Trial, rate: tuple[int, ...] = ()) -> None:
        # An early difference makes the shortest reproducer.
        for ours, known in sorted(trial.suspects, key=self._earliness)[:3]:
            if case := settle(self._runner, phase, ours, known):
                self._add(replace(case, finding=replace(case.finding, rate=rate)) if _is_leak(case) else case)
                break
        failure = trial.rollout.failure
        if failure is not None and not (failure.was_raised and trial.suspects):
            self._dossier.add(failure_case(trial.rollout, phase))

    def _earliness(self, pair: tuple[Side, Side]) -> int:
        difference = self._runner.part(*pair)
        return pair[0].index + (difference.step if difference else 0)

    def _add(self, case: Case | None) -> None:
        known = {(each.finding.kind, each.finding.cause) for each in self._dossier.cases}
        if case is not None and (case.finding.kind, case.finding.cause) not in known:
            self._dossier.add(case)

    def _sweep(self) -> list[Entry]:
        known = [side.trajectory for side in self._references]
        plays = sweep.sweep_plays(self._options.budget, known, self._runner.replay_steps)
        return [(side.play.bare, side) for side in self._without_history(plays)]

    def _roll_new(self, plays: Sequence[Play], forks: bool) -> Rollout:
        rollout = self._single.play("reuse new", _SWEEP_HASH_SEED, sweep.on_new_instances(plays, forks))
        if rollout.facts.fork_failed:  # which may be the fork's doing
            return self._roll_new(plays, forks=False)
        return rollout

    def _without_history(self, plays: Sequence[Play]) -> list[Side]:
        """The plays that came through, in their order."""
        # Each fork would import and load a policy anew.
        rollout = self._roll_new(plays, forks=self._options.policy is None)
        if rollout.facts.ran_foreign_code and rollout.sides:
            rollout = self._roll_new([side.play.bare for side in reversed(rollout.sides)], forks=True)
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
        self._dossier.add(failure_case(side.rollout, "reuse"))
        return None if side.rollout.failure else side

    def _examine_failure(self, rollout: Rollout) -> None:
        """A further seed failed: by itself, or because of what the process had done."""
        side = next((side for side in rollout.sides if not side.trajectory.complete), None)
        alone = side and self._runner.play("reuse alone", _SWEEP_HASH_SEED, [side.play.bare])
        if alone and alone.failure is not None:
            self._dossier.add(failure_case(alone, "reuse"))
        elif side and alone and side.raised:
            self._add(settle(self._runner, "reuse", side, alone.last))
        elif not self._is_crowded(_Trial(rollout, [], [])):
            self._dossier.add(failure_case(rollout, "reuse"))

    def _is_crowded(self, trial: _Trial) -> bool:
        """Whether all that went wrong is that a further instance was refused, or had no room. That is a note."""
        failure, obstacle = trial.rollout.failure, trial.rollout.facts.sibling_failure
        if failure is not None:
            is_refusal = failure.ending is Ending.MEMORY or (failure.stage != "play" and failure.was_raised)
            obstacle = failure.message if is_refusal else None
        if obstacle and not trial.suspects:
            self._dossier.note("no-sibling", f"a further instance does not run in the same process: {obstacle}")
        return bool(obstacle) and not trial.suspects

    def _cover_reuse(self, trial: _Trial) -> None:
        sides = [side for side, _ in trial.compared]
        steps = sum(side.trajectory.steps for side in sides)
        self._dossier.cover(
            reuse_seeds=len({side.trajectory.seed for side in sides}), reuse_steps=steps, illegal_moves=0
        )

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
                self._dossier.cover(sibling_steps=0)
                return
            self._judge("siblings", trial)

    def _try_illegal_moves(self) -> None:
        entries: list[Entry] = []
        for step, side in zip(_ILLEGAL_STEPS, self._references, strict=True):
            entries.append((Play(step + 2, step + 30, rests=True, illegal_step=step), None))
            entries.append((self._cut(side, _STEPS_AFTER_ILLEGAL), side))
        trial = self._try("reuse illegal", entries)
        self._dossier.cover(illegal_moves=trial.rollout.facts.illegal_moves)
        failure = trial.rollout.failure
        if failure is not None and not trial.suspects and len(trial.rollout.sides) % 2:
            self._dossier.note("illegal-move-fatal", f"an illegal move is not survived: {failure.message}")
        else:
            self._judge("reuse", trial)


def _to_an_ending(play: Play, known: Side) -> Play:
    """So that the next seeded reset follows a finished episode."""
    endings = [step for step in known.trajectory.endings if play.steps // 2 <= step <= play.steps]
    return replace(play.cut(max(endings, default=play.steps)), rests=True)


def _history(swept: list[Entry], long: list[Entry]) -> list[Entry]:
    return [*swept[:-_LAST_SEEDS], *long, *swept[-_LAST_SEEDS:]]


def _is_leak(case: Case) -> bool:
    return case.finding.kind is Verdict.LEAKY

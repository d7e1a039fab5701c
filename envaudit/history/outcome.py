"""What a history says about the releases and the environments that one call asked for."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from envaudit.audit.rows import Row, Verdict
from envaudit.compare.results import BEHAVIOUR, Change, Comparison, Pairing, Trend, package_changes
from envaudit.compare.runner import row_key
from envaudit.core.codec import from_json
from envaudit.core.judgement import Judgement
from envaudit.core.target import is_glob, without_version
from envaudit.history.results import History, Release, measured, series_of

Moves = dict[str, list[str | None]]
"""By package, the earlier version and the later one."""
LAST_CALL = "last_call"
_UNDONE = "a later commit has undone it"


@dataclass(frozen=True)
class Call:
    """What a call has judged, by the keys of two releases."""

    first: str
    last: str
    forgives: bool


@dataclass(frozen=True)
class Step:
    old: Release
    new: Release
    comparison: Comparison
    faults: list[Row]
    """Rows of the new release's audit with a kind of finding that the old one's lacks.

    The comparison cannot see these: it takes a leaky or aliased environment on new instances.
    """
    moved: Moves = field(default_factory=dict)
    """The packages that changed between two runs of the same commit, around this step. No comparison spans that."""

    @property
    def fails(self) -> bool:
        return bool(self.comparison.failing or self.faults)


@dataclass(frozen=True)
class Outcome:
    history: History
    releases: list[Release]
    """From the first that is judged to the last. The history may hold more."""
    ends: Comparison | None = None
    """Of the first commit and the last, which shows a slowdown that came in small steps."""
    problems: Sequence[str] = ()
    """What else could not be done, such as a training."""
    earlier: Sequence[Release] = ()
    """The tags with which this call began the history. Their steps are shown, and fail nothing."""
    forgives: bool = False
    """What a later commit has undone does not fail."""

    @classmethod
    def of_last_call(cls, history: History) -> "Outcome":
        """Or else of the whole history."""
        keys, call = [release.key for release in history.releases], history.meta.get(LAST_CALL)
        call = from_json(Call, call) if call else Call(keys[0], keys[-1], False)
        releases = list(history.releases[keys.index(call.first) : keys.index(call.last) + 1])
        whole = measured(releases)
        ends = history.comparison(whole[0], whole[-1]) if len(whole) > 2 else None
        return cls(history, releases, ends, forgives=call.forgives)

    @cached_property
    def installed(self) -> list[Release]:
        return [release for release in self.releases if release.problem is None]

    @cached_property
    def measured(self) -> list[Release]:
        return measured(self.releases)

    @cached_property
    def steps(self) -> list[Step]:
        steps = self._steps_of(self.measured)
        if self.forgives and self.ends:
            return [self._forgiven(step, steps[place + 1 :]) for place, step in enumerate(steps)]
        return steps

    @cached_property
    def earlier_steps(self) -> list[Step]:
        return self._steps_of(measured([*self.earlier, *self.releases[:1]]))

    def _steps_of(self, releases: Sequence[Release]) -> list[Step]:
        steps = []
        for old, new in itertools.pairwise(releases):
            if comparison := self.history.comparison(old, new):
                known = self._findings(old)
                faults = [row for key, row in self._findings(new, with_waived=False).items() if key not in known]
                faults = list({row.key: row for row in faults}.values())
                moved = moved_packages(self.history, old, new)
                steps.append(Step(old, new, self._chosen(comparison, old, new), faults, moved))
        return steps

    def _chosen(self, comparison: Comparison, old: Release, new: Release) -> Comparison:
        rows = (
            row
            for row in comparison.rows
            if row.old_id in self.history.ids_of(old) or row.new_id in self.history.ids_of(new)
        )
        return replace(comparison, rows=tuple(rows))

    def _findings(self, release: Release, with_waived: bool = True) -> dict[tuple[tuple[str, str], Verdict], Row]:
        rows = [
            row for run in self.history.audits(release) for row in run.rows if row.id in self.history.ids_of(release)
        ]
        found = [(row, finding) for row in rows for finding in row.findings if with_waived or not finding.waived]
        return {(series_of(row.id, row.kwargs), finding.kind): row for row, finding in found}

    def _forgiven(self, step: Step, later: Sequence[Step]) -> Step:
        assert self.ends is not None
        at_ends, rows = {row_key(row): row for row in self.ends.rows}, []
        for row in step.comparison.rows:
            whole = at_ends.get(row_key(row))
            then = [one for after in later for one in after.comparison.rows if row_key(one) == row_key(row)]
            undone = {fault: _UNDONE for fault in row.standing_faults if whole and _is_undone(fault, whole, then)}
            rows.append(replace(row, accepted={**(row.accepted or {}), **undone} or None))
        standing = self._findings(self.measured[-1], with_waived=False)
        faults = [
            row
            for row in step.faults
            if any((series_of(row.id, row.kwargs), finding.kind) in standing for finding in row.findings)
        ]
        return replace(step, comparison=replace(step.comparison, rows=tuple(rows)), faults=faults)

    @cached_property
    def whole_step(self) -> Step | None:
        """From one end to the other. It adds no change of behaviour that the steps have accepted."""
        if self.ends is None:
            return None
        first, last = self.measured[0], self.measured[-1]
        every = (row for step in self.steps for row in step.comparison.rows)
        reasons = {row_key(row): row.accepted[BEHAVIOUR] for row in every if row.accepted and BEHAVIOUR in row.accepted}
        rows = []
        for row in self._chosen(self.ends, first, last).rows:
            if BEHAVIOUR in row.standing_faults and reasons.get(row_key(row), _UNDONE) != _UNDONE:
                row = replace(row, accepted={**(row.accepted or {}), BEHAVIOUR: reasons[row_key(row)]})
            rows.append(row)
        return Step(first, last, replace(self.ends, rows=tuple(rows)), [])

    @property
    def failing_steps(self) -> list[Step]:
        """The whole counts only where no single step explains it."""
        failing = [step for step in self.steps if step.fails]
        return failing or [step for step in [self.whole_step] if step and step.fails]

    @property
    def fails(self) -> bool:
        return bool(self.failing_steps)

    @property
    def judgement(self) -> Judgement:
        return Judgement.of(self.fails, self.obstacles)

    @property
    def obstacles(self) -> list[str]:
        """Why it cannot count as a pass."""
        ids = {without_version(target_id) for release in self.installed for target_id in self.history.ids_of(release)}
        if not ids:
            reason = "no release has any of the targets" if self.installed else "no release can be installed"
            return [reason, *self.problems]
        terms = self.history.meta["terms"]
        named = [name for name in terms["targets"] if not (is_glob(name) or terms["limit"])]
        reasons = [f"no release has {name}" for name in named if without_version(name) not in ids]
        first, last = self.releases[0], self.releases[-1]
        needed = [first, last] if first.commit or len(self.installed) < 2 else [last]
        reasons += [f"{end.label}, an end of the range, cannot be installed" for end in needed if end.problem]
        for step in filter(None, [*self.steps, self.whole_step]):
            if step.comparison.rows:
                reasons += step.comparison.obstacles
        return list(dict.fromkeys([*reasons, *self.problems]))


def _is_undone(fault: str, whole: Pairing, later: Sequence[Pairing]) -> bool:
    """An earlier gain excuses no slowdown."""
    if fault == BEHAVIOUR:
        return whole.behaviour.verdict in (Change.SAME, Change.ROUNDING)
    gains = (Trend.FASTER, Trend.SMALLER)
    return whole.costs[fault].verdict in (Trend.SAME, *gains) and any(
        row.costs[fault].verdict in gains for row in later
    )


def moved_packages(history: History, old: Release, new: Release) -> Moves:
    """A commit without a lock gets the dependencies of the day, so its runs of two days can differ."""
    comparison = history.comparison(old, new)
    if comparison is None:
        return {}
    moves: Moves = {}
    for release, side in ((new, "new"), (old, "old")):
        for audit in history.audits(release)[:1]:
            for stack in audit.meta["stacks"]:
                moves.update(package_changes(stack, comparison.meta[side]))
    for earlier in [before for before, after in history.steps if after == old]:
        if step := history.comparison(earlier, old):
            moves.update(package_changes(step.meta["new"], comparison.meta["old"]))
    return moves

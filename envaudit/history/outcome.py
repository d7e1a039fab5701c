"""What a history says about the releases and the environments that one call asked for."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from envaudit.audit.rows import Row, Verdict
from envaudit.compare.results import BEHAVIOUR, Change, Comparison, Pairing, Trend, package_changes
from envaudit.core.judgement import Judgement
from envaudit.core.target import is_glob, without_version
from envaudit.history.results import History, Release, measured, series_of

Moves = dict[str, list[str | None]]
"""By package, the earlier version and the later one."""
_UNDONE = "a later commit has undone it"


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

    @cached_property
    def installed(self) -> list[Release]:
        return [release for release in self.releases if release.problem is None]

    @cached_property
    def measured(self) -> list[Release]:
        return measured(self.releases)

    @cached_property
    def steps(self) -> list[Step]:
        steps = self._steps_of(self.measured)
        return list(map(self._forgiven, steps)) if self.forgives and self.ends else steps

    @cached_property
    def earlier_steps(self) -> list[Step]:
        return self._steps_of(measured([*self.earlier, *self.releases[:1]]))

    def _steps_of(self, releases: Sequence[Release]) -> list[Step]:
        steps = []
        for old, new in itertools.pairwise(releases):
            if comparison := self.history.comparison(old, new):
                known = self._findings(old)
                faults = [row for key, row in self._findings(new, with_waived=False).items() if key not in known]
                faults = list({row.key: row for row in faults}.values()) if self.history.audits(old) else []
                moved = moved_packages(self.history, old, new)
                steps.append(Step(old, new, self._chosen(comparison, old, new), faults, moved))
        return steps

    def _ids(self, release: Release) -> tuple[str, ...]:
        return release.ids_for(self.history.choice) or ()

    def _chosen(self, comparison: Comparison, old: Release, new: Release) -> Comparison:
        rows = (row for row in comparison.rows if row.old_id in self._ids(old) or row.new_id in self._ids(new))
        return replace(comparison, rows=tuple(rows))

    def _findings(self, release: Release, with_waived: bool = True) -> dict[tuple[tuple[str, str], Verdict], Row]:
        rows = [row for run in self.history.audits(release) for row in run.rows if row.id in self._ids(release)]
        found = [(row, finding) for row in rows for finding in row.findings if with_waived or not finding.waived]
        return {(series_of(row.id, row.kwargs), finding.kind): row for row, finding in found}

    def _forgiven(self, step: Step) -> Step:
        assert self.ends is not None
        at_ends = {series_of(row.id, row.kwargs): row for row in self.ends.rows}
        rows = []
        for row in step.comparison.rows:
            whole = at_ends.get(series_of(row.id, row.kwargs))
            undone = {fault: _UNDONE for fault in row.standing_faults if whole and _is_free_of(whole, fault)}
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
        """From one end to the other. What is accepted in a step is accepted here too."""
        if self.ends is None:
            return None
        first, last = self.measured[0], self.measured[-1]
        reasons: dict[tuple[str, str], dict[str, str]] = {}
        for row in (row for step in self.steps for row in step.comparison.rows):
            reasons.setdefault(series_of(row.id, row.kwargs), {}).update(row.accepted or {})
        rows = []
        for row in self._chosen(self.ends, first, last).rows:
            known = {**reasons.get(series_of(row.id, row.kwargs), {}), **(row.accepted or {})}
            meant = {fault: known[fault] for fault in row.faults if known.get(fault, _UNDONE) != _UNDONE}
            rows.append(replace(row, accepted=meant or None))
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
        ids = {without_version(target_id) for release in self.installed for target_id in self._ids(release)}
        if not ids:
            reason = "no release has any of the targets" if self.installed else "no release can be installed"
            return [reason, *self.problems]
        terms = self.history.meta["terms"]
        named = [name for name in terms["targets"] if not (is_glob(name) or terms["limit"])]
        reasons = [f"no release has {name}" for name in named if without_version(name) not in ids]
        first, last = self.releases[0], self.releases[-1]
        needed = [first, last] if first.commit or len(self.installed) < 2 else [last]
        reasons += [f"{end.label}, an end of the range, cannot be installed" for end in needed if end.problem]
        for step in self.steps:
            if step.comparison.rows:
                reasons += step.comparison.obstacles
        return [*reasons, *self.problems]


def _is_free_of(row: Pairing, fault: str) -> bool:
    if fault == BEHAVIOUR:
        return row.behaviour.verdict in (Change.SAME, Change.ROUNDING)
    return row.costs[fault].verdict in (Trend.SAME, Trend.FASTER, Trend.SMALLER)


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

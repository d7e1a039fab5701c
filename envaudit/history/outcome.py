"""What a history says about the releases that were asked for."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from envaudit.audit.rows import Row
from envaudit.compare.results import Comparison, package_changes
from envaudit.core.judgement import Judgement
from envaudit.core.target import is_glob, without_version
from envaudit.history.results import History, Release, series_of

Moves = dict[str, list[str | None]]
"""By package, the earlier version and the later one."""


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
    """From the first that was asked for to the last. The history may hold more."""
    ends: Comparison | None = None
    """Of the first commit and the last, which shows a slowdown that came in small steps."""
    problems: Sequence[str] = ()
    """What else could not be done, such as a training."""

    @cached_property
    def installed(self) -> list[Release]:
        return [release for release in self.releases if release.problem is None]

    @cached_property
    def steps(self) -> list[Step]:
        return [
            Step(old, new, comparison, _new_faults(self.history, old, new), moved_packages(self.history, old, new))
            for old, new in itertools.pairwise(self.installed)
            if (comparison := self.history.comparison(old, new))
        ]

    @property
    def whole_step(self) -> Step | None:
        """From one end to the other."""
        return Step(self.installed[0], self.installed[-1], self.ends, []) if self.ends else None

    @property
    def gaps(self) -> list[str]:
        """Shards that meet at a release which cannot be installed leave its neighbours uncompared."""
        return [
            f"{old.name} and {new.name} have not been compared; `envaudit history` with this folder as --out does that"
            for old, new in itertools.pairwise(self.installed)
            if new not in [step.new for step in self.steps]
        ]

    @property
    def fails(self) -> bool:
        return any(step.fails for step in self.steps) or bool(self.ends and self.ends.failing)

    @property
    def judgement(self) -> Judgement:
        return Judgement.of(self.fails, self.obstacles)

    @property
    def obstacles(self) -> list[str]:
        """Why it cannot count as a pass."""
        ids = {without_version(target_id) for release in self.installed for target_id in release.ids}
        if not ids:
            reason = "no release has any of the targets" if self.installed else "no release can be installed"
            return [reason, *self.problems]
        terms = self.history.meta["terms"]
        named = [name for name in terms["targets"] if not (is_glob(name) or terms["limit"])]
        reasons = [f"no release has {name}" for name in named if without_version(name) not in ids]
        first, last = self.releases[0], self.releases[-1]
        needed = [first, last] if first.commit or len(self.installed) < 2 else [last]
        reasons += [f"{end.name}, an end of the range, cannot be installed" for end in needed if end.problem]
        for step in self.steps:
            if step.comparison.rows:
                reasons += step.comparison.obstacles
        return [*reasons, *self.problems]


def moved_packages(history: History, old: Release, new: Release) -> Moves:
    """A commit without a lock gets the dependencies of the day, so its runs of two days can differ."""
    comparison = history.comparison(old, new)
    if comparison is None:
        return {}
    moves: Moves = {}
    for release, side in ((new, "new"), (old, "old")):
        if audit := history.audit(release):
            for stack in audit.meta["stacks"]:
                moves.update(package_changes(stack, comparison.meta[side]))
    for earlier in [before for before, after in history.steps if after == old]:
        if step := history.comparison(earlier, old):
            moves.update(package_changes(step.meta["new"], comparison.meta["old"]))
    return moves


def _new_faults(history: History, old: Release, new: Release) -> list[Row]:
    before, after = history.audit(old), history.audit(new)
    if before is None or after is None:
        return []
    known = {(series_of(row.id, row.kwargs), finding.kind) for row in before.rows for finding in row.findings}
    return [
        row
        for row in after.rows
        if any((series_of(row.id, row.kwargs), found.kind) not in known for found in row.findings if not found.waived)
    ]

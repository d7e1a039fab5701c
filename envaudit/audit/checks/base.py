"""What a check is, and what it is given."""

import functools
import pkgutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from envaudit.audit.cases import Evidence
from envaudit.audit.checks import TABLE
from envaudit.audit.rows import Coverage, Finding, Verdict
from envaudit.core import protocol
from envaudit.core.target import Description
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.trajectory.play import Rollout, Side
from envaudit.trajectory.steadiness import Remainder
from envaudit.worker.jobs.probe import Probed
from envaudit.worker.observer import Observer

_OF_OTHER_PLAYS = ("explore", "options", "machine")
"""A divergence in these phases leaves the random plays as steady as they were."""
_imported = functools.cache(pkgutil.resolve_name)


@dataclass
class Context:
    """One round of the audit of one target."""

    runner: PlayRunner[Settings]
    """Runs plays and jobs in fresh processes, and compares plays."""
    evidence: Evidence
    """Takes all that a check has to say: cases, notes, coverage, or why it was skipped."""
    phases: tuple[str, ...]
    """Those that are to run."""
    probed: Probed
    announce: Callable[[Finding], None]
    """Hears of a finding that is proven, before a long diagnosis starts."""
    is_first_round: bool = True

    # gen and replay fill these in.
    drawn: list[Rollout] = field(default_factory=list)
    """For each seed, the process that drew the actions and was observed. It played them, and then the reset again."""
    references: list[Side] = field(default_factory=list)
    """Each seed's play on a new instance that nothing else has touched."""
    remainder: Remainder | None = None
    """What replays. The next round compares only that."""

    # explore and options add to these.
    further: list[Rollout] = field(default_factory=list)
    """As `drawn`, for each further play."""
    explored: list[Side] = field(default_factory=list)
    """As `references`, for the plays that the search has found. The most telling is the first."""

    @property
    def observed(self) -> list[Rollout]:
        return [*self.drawn, *self.further]

    @property
    def description(self) -> Description:
        return self.probed.description or Description()

    @property
    def lack_of_references(self) -> str | None:
        """Why no play can be held against those of fresh processes."""
        references = self.references
        if len(references) < len(protocol.SEEDS) or not all(side.trajectory.complete for side in references):
            return "a play did not come through"
        phases = {case.finding.phase for case in self.evidence.cases if case.finding.kind is Verdict.DIVERGED}
        return "fresh processes do not agree" if phases - set(_OF_OTHER_PLAYS) else None


class Check:
    """A new one is made for each round of each target."""

    observers: tuple[Observer[Any], ...] = ()
    """They watch gen's plays, which costs no further process, and give their facts for each rollout of `observed`. One
    that could disturb a play, such as by rendering, is given to `runner.play` for plays of the check's own."""
    runs_in_background = False
    """Later checks do not wait for it, and do not see its evidence."""

    def run(self, context: Context) -> None:
        """Asks for the plays that it needs, and judges them."""
        raise NotImplementedError

    def finish(self, context: Context) -> None:
        """After the later checks have run, for what it would say only if they have not. Not in the background."""

    @staticmethod
    def coverage_words(coverage: Coverage) -> list[str]:
        """Its parts of the coverage line. There are none if it did not run."""
        return []


def checks_of(phases: Collection[str]) -> dict[type[Check], list[str]]:
    """In the table's order, each with those of the phases that it runs."""
    checks: dict[type[Check], list[str]] = {}
    for phase in TABLE:
        if phase.name in phases and phase.check is not None:
            checks.setdefault(_imported(f"{__package__}.{phase.check}"), []).append(phase.name)
    return checks

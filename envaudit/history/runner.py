"""Brings a history up to date: takes each new release in, and compares and times it with its neighbours."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from envaudit.compare.accepted import Accepted, load_accepted
from envaudit.compare.blaming import with_causes
from envaudit.compare.options import CompareOptions
from envaudit.compare.results import COMPARISON, Comparison
from envaudit.compare.runner import compare_stacks
from envaudit.core.codec import to_json
from envaudit.core.errors import StackError, UsageError
from envaudit.core.judgement import Judgement
from envaudit.core.text import clean
from envaudit.core.threads import together
from envaudit.history.batch import Batch, Opened, is_too_noisy, open_release
from envaudit.history.intake import Intake, Waivers
from envaudit.history.joining import open_history, stored_histories
from envaudit.history.lines import JUDGED_FROM, NEXT_FROM, PLANNED, Line, continued, stretch_of
from envaudit.history.outcome import LAST_CALL, Call, Outcome
from envaudit.history.report_files import write_reports
from envaudit.history.results import History, Release, measured
from envaudit.history.trainings import train_in
from envaudit.runs.claim import claim
from envaudit.runs.folder import COMPARISON_FILES, DONE, HISTORY, JUNIT, MARKDOWN
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session, machines_of, open_session
from envaudit.runs.shards import Shard
from envaudit.stacks.spec import StackSpec, parse_stack
from envaudit.training.logs import require_reader
from envaudit.training.options import Checks, TrainOptions

MOST_IN_A_BATCH = 8
"""Each release keeps several interpreters alive while its batch is timed."""

Trainings = Sequence[tuple[TrainOptions, Checks]]


def follow(
    options: CompareOptions, whole: Line, out: Path | None, progress: Progress, waivers: Waivers, trainings: Trainings
) -> Outcome:
    accepted = load_accepted(options.accepted)
    if trainings:
        require_reader()
    if options.shard and whole.tip:
        raise UsageError("shards need a range of commits, such as main~10..main")
    runtimes = {history.meta["runtime"] for history in stored_histories(whole, out)}
    if options.runtime == "auto" and runtimes == {"venv"}:  # it goes on as it began, also where Docker is running
        options = replace(options, runtime="venv")
    line = whole
    with open_session(options, progress.say) as session:
        about = machines_of(session)
        if options.shard:
            line, about["shard"] = stretch_of(whole, Shard.of(options.shard))
        options = replace(options, runtime=session.runtime_name, shard=None)
    history = open_history(options, line, out, about, progress.say)
    with history.claimed() as held:
        if (history.folder / HISTORY).exists():  # another command may have ended meanwhile
            history = open_history(options, line, history.folder, about)
        held.remove(DONE, JUNIT, MARKDOWN)  # an earlier call's must not pass for those of an unfinished one
        if "shard" in about:
            held.require(DONE)
        outcome = _Follower(options, line, history, progress, waivers, accepted).run(whole)
        problems = [problem for asked in trainings for problem in train_in(outcome, line, *asked, progress)]
        outcome = replace(outcome, problems=[*outcome.problems, *problems])
        if "shard" in about:
            outcome.history.mark_done(outcome.problems)
        write_reports(outcome)
    return outcome


def apply_accepted(history: History, accepted: Accepted) -> None:
    """To all its comparisons, so that a site shows each reason wherever it is built."""
    for old, new in history.steps:
        if comparison := history.comparison(old, new):
            with_reasons(comparison, accepted)


def with_reasons(comparison: Comparison, accepted: Accepted) -> Comparison:
    applied = accepted.applied_to(comparison)
    if applied != comparison:
        with claim(comparison.folder, COMPARISON_FILES, continued=[COMPARISON]):
            applied.save()
    return applied


@dataclass
class _Follower:
    options: CompareOptions
    line: Line
    history: History
    progress: Progress
    waivers: Waivers
    accepted: Accepted
    problems: list[str] = field(default_factory=list)

    def run(self, whole: Line) -> Outcome:
        start = self.line.releases[0]
        if self.line.tip:
            self.line, start = continued(self.line, self.history)
            planned = [release.commit for release in self.line.releases]
            self._note({JUDGED_FROM: start.commit, NEXT_FROM: start.commit, PLANNED: planned})
        intake = Intake(self.options, self.line, self.history, self.progress, self.waivers)
        asked = intake.run()
        self.history = intake.history
        for releases in self._batches(measured(asked)):
            self._measure(releases)
        apply_accepted(self.history, self.accepted)
        for old, new in itertools.pairwise(measured(asked)):
            if comparison := self.history.comparison(old, new):
                with claim(comparison.folder, COMPARISON_FILES, continued=[COMPARISON]):
                    with_causes(comparison, self.options, self._spec(old), self._spec(new), self.progress)
        start = next(release for release in asked if release.name == start.name)
        first = [release.key for release in asked].index(start.same_as or start.key)
        judged = {release.key for release in asked[first:]}
        self.problems += [words for release, words in intake.problems.items() if release.key in judged]
        outcome = Outcome(self.history, asked[first:], None, self.problems, asked[:first], bool(self.line.tip))
        try:
            outcome = replace(outcome, ends=self._ends(outcome, whole, intake))
        except StackError as error:
            self.problems.append(f"the ends cannot be compared: {clean(error)}")
        self._note({LAST_CALL: to_json(Call(asked[first].key, asked[-1].key, outcome.forgives))})
        if self.line.tip:
            is_open = outcome.fails or any(is_too_noisy(row) for step in outcome.steps for row in step.comparison.rows)
            reached = start if is_open or not outcome.installed else outcome.installed[-1]
            self._note({NEXT_FROM: reached.commit, PLANNED: []})
        self.history.save()
        return replace(outcome, history=self.history, problems=list(dict.fromkeys(self.problems)))

    def _note(self, more: dict[str, Any]) -> None:
        self.history = replace(self.history, meta={**self.history.meta, **more})

    def _spec(self, release: Release) -> StackSpec:
        return parse_stack(self.line.stack_of(release))

    def _ids(self, release: Release) -> tuple[str, ...]:
        return self.history.ids_of(release)

    def _measure(self, releases: list[Release]) -> None:
        """A commit that was measured on an earlier day may no longer install. That must not stop those after it."""
        with open_session(self.options, self.progress.say) as session:
            opened = together([partial(self._opened, session, release) for release in releases])
            for is_lost, group in itertools.groupby(zip(releases, opened, strict=True), lambda pair: pair[1] is None):
                members = {release: listed for release, listed in group if listed}
                if not is_lost:
                    self.history = Batch(session, members, self.progress).run(self.history)

    def _opened(self, session: Session[CompareOptions], release: Release) -> Opened | None:
        try:
            return open_release(session, self.line.stack_of(release))
        except StackError as error:
            self.problems.append(f"{release.label} can no longer be installed, so it is not compared: {clean(error)}")
            return None

    def _batches(self, releases: list[Release]) -> Iterator[list[Release]]:
        """The runs of releases with work left. A release that was measured before joins a new neighbour's batch."""
        if len(releases) == 1 and self.options.measures_costs:
            timed = {timing.id for timing in self.history.timings if timing.release == releases[0].key}
            if not timed.issuperset(self._ids(releases[0])):
                yield releases
        neighbours = itertools.pairwise(releases)
        for is_done, group in itertools.groupby(neighbours, lambda step: self._is_done(*step)):
            steps = [] if is_done else list(group)
            for start in range(0, len(steps), MOST_IN_A_BATCH - 1):
                yield [steps[start][0], *(new for _, new in steps[start : start + MOST_IN_A_BATCH - 1])]

    def _is_done(self, old: Release, new: Release) -> bool:
        comparison = self.history.comparison(old, new)
        if comparison is None or not comparison.meta["finished"]:
            return False
        rows = [row for row in comparison.rows if not is_too_noisy(row)]
        olds, news = {row.old_id for row in rows}, {row.new_id for row in rows}
        return olds.issuperset(self._ids(old)) and news.issuperset(self._ids(new))

    def _ends(self, outcome: Outcome, whole: Line, intake: Intake) -> Comparison | None:
        """They show a slowdown that came in small steps, and what a later commit has undone.

        Of shards, the last compares them for all.
        """
        in_other_shards = len(whole.releases) - len(self.line.releases) if "shard" in self.history.meta else 0
        is_last = outcome.releases[-1].key == whole.releases[-1].key
        is_needed = outcome.judgement is Judgement.PASSED and self.options.measures_costs
        if self.line.family or not is_last or len(outcome.measured) + in_other_shards <= 2:
            return None
        if not (is_needed or (outcome.forgives and outcome.fails)):
            return None
        first, last = intake.listed(whole.releases[0]) if in_other_shards else outcome.measured[0], outcome.measured[-1]
        if not (self._ids(first) and self._ids(last)):
            return None
        stored = self.history.comparison(first, last)
        if stored and self._is_done(first, last):
            return with_reasons(stored, self.accepted)
        self.progress.say(f"Comparing the ends, {first.label} and {last.label}")
        ids = tuple(dict.fromkeys((*self._ids(first), *self._ids(last))))
        options = replace(self.options, targets=ids, suite="all", limit=0)
        kept = tuple(row for row in stored.rows if not is_too_noisy(row)) if stored else ()
        folder = self.history.comparison_folder(first, last)
        return compare_stacks(options, self._spec(first), self._spec(last), folder, self.progress, kept)

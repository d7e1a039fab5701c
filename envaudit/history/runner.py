"""Brings a history up to date: audits each new release, and compares and times it with its neighbours."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from envaudit.audit.options import Options
from envaudit.audit.results import Run, stored_options
from envaudit.audit.runner import run_audit
from envaudit.audit.writer import Listener
from envaudit.compare.accepted import Accepted, load_accepted
from envaudit.compare.blaming import with_causes
from envaudit.compare.options import CompareOptions
from envaudit.compare.results import COMPARISON, Comparison
from envaudit.compare.runner import compare_stacks
from envaudit.core.errors import StackError, UsageError
from envaudit.core.judgement import Judgement
from envaudit.core.text import clean, counted
from envaudit.history.batch import Batch, is_too_noisy, open_release
from envaudit.history.joining import open_history, stored_histories
from envaudit.history.lines import JUDGED_FROM, NEXT_FROM, PLANNED, Line, continued, oldest_first, stretch_of
from envaudit.history.outcome import Outcome
from envaudit.history.report_files import write_reports
from envaudit.history.results import History, Release, measured
from envaudit.history.trainings import train_in
from envaudit.history.unchanged import build_of, is_unchanged
from envaudit.runs.claim import claim
from envaudit.runs.folder import COMPARISON_FILES, DONE, JUNIT, MARKDOWN, REQUEST
from envaudit.runs.progress import Progress
from envaudit.runs.session import machines_of, open_session
from envaudit.runs.shards import Shard
from envaudit.stacks.git import find_revision, tags_of
from envaudit.stacks.spec import StackSpec, parse_stack
from envaudit.training.logs import require_reader
from envaudit.training.options import Checks, TrainOptions

MOST_IN_A_BATCH = 8
"""Each release keeps several interpreters alive while its batch is timed."""

Waivers = Sequence[dict[str, Any]]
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
        history = open_history(options, line, history.folder, about)  # another command may have ended meanwhile
        held.remove(DONE, JUNIT, MARKDOWN)  # an earlier call's must not pass for those of an unfinished one
        if "shard" in about:
            held.require(DONE)
        outcome = _Follower(options, line, history, progress, waivers, accepted).run(whole)
        problems = [problem for asked in trainings for problem in train_in(outcome, line, *asked, progress)]
        outcome = replace(outcome, problems=problems)
        if "shard" in about:
            outcome.history.mark_done(problems)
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

    def run(self, whole: Line) -> Outcome:
        start = self.line.releases[0]
        if self.line.tip:
            self.line, start = continued(self.line, self.history)
            planned = [release.commit for release in self.line.releases]
            self._note({JUDGED_FROM: start.commit, NEXT_FROM: start.commit, PLANNED: planned})
        asked = self._bring_in()
        for releases in self._batches(measured(asked)):
            with open_session(self.options, self.progress.say) as session:
                self.history = Batch(session, self.line, releases, self.progress).run(self.history)
        apply_accepted(self.history, self.accepted)
        for old, new in itertools.pairwise(measured(asked)):
            if comparison := self.history.comparison(old, new):
                with claim(comparison.folder, COMPARISON_FILES, continued=[COMPARISON]):
                    with_causes(comparison, self.options, self._spec(old), self._spec(new), self.progress)
        names = [release.name for release in asked]
        base = asked[names.index(start.name)].same_as
        first = [release.key for release in asked].index(base) if base else names.index(start.name)
        outcome = Outcome(self.history, asked[first:], earlier=asked[:first], forgives=bool(self.line.tip))
        outcome = replace(outcome, ends=self._ends(outcome, whole))
        if self.line.tip:
            reached = start if outcome.fails or not outcome.installed else outcome.installed[-1]
            self._note({NEXT_FROM: reached.commit, PLANNED: []})
        self.history.save()
        return replace(outcome, history=self.history)

    def _note(self, more: dict[str, Any]) -> None:
        self.history = replace(self.history, meta={**self.history.meta, **more})

    def _spec(self, release: Release) -> StackSpec:
        return parse_stack(self.line.stack_of(release))

    def _ids(self, release: Release) -> tuple[str, ...]:
        return release.ids_for(self.history.choice) or ()

    def _bring_in(self) -> list[Release]:
        """Lists and audits the releases from the first that is asked for to the last, and returns them."""
        tags = {} if self.line.family else tags_of(find_revision("HEAD", Path.cwd()).repository)
        known = {release.key: release for release in self.history.installed}
        wanted = [known.get(one.key) or replace(one, tag=tags.get(one.digest, "")) for one in self.line.releases]
        first = known.get(wanted[0].same_as or "", wanted[0])
        every = oldest_first([*self.history.releases, *wanted])
        names = [release.name for release in every]
        asked: list[Release] = []
        for release in every[names.index(first.name) : names.index(wanted[-1].name) + 1]:
            if release in wanted or release.problem is None:
                release = self._examined(release, release.key in known, measured(asked)[-1:])
            asked.append(release)
            if release not in self.history.releases:
                self.history = replace(self.history, releases=oldest_first([*self.history.releases, release]))
                self.history.save()
        return asked

    def _examined(self, release: Release, is_known: bool, before: Sequence[Release]) -> Release:
        is_listed = is_known and release.ids_for(self.history.choice) is not None
        if is_listed and release.same_as in (None, *(base.key for base in before)):
            self._audit(release)
            return release
        if release.commit:
            release = replace(release, problem=None)
            if release.same_as or not is_known:
                release = self._held_against(replace(release, same_as=None, ids=(), choices=()), before)
        if release.same_as is None:
            release = self._listed(release)
            self._audit(release)
        return release

    def _held_against(self, release: Release, before: Sequence[Release]) -> Release:
        spec = self._spec(release)
        release = replace(release, build=build_of(spec))
        if "shard" in self.history.meta and release.key == self.line.releases[-1].key:
            return release  # the next shard begins with it
        for base in before:
            assert spec.revision is not None
            own_file = os.path.basename(self.options.accepted)
            if is_unchanged(base, self.history.audits(base), spec.revision, release.build, own_file):
                self.progress.say(f"{release.label} builds and uses the same as {base.label}, so it is not measured")
                return replace(release, same_as=base.key, ids=base.ids, choices=base.choices)
        return release

    def _listed(self, release: Release) -> Release:
        try:
            if release.problem is None:
                with open_session(self.options, self.progress.say) as session:
                    ids = tuple(open_release(session, self.line.stack_of(release))[1])
                choices = (*release.choices, (self.history.choice, ids))
                return replace(release, ids=tuple(dict.fromkeys((*release.ids, *ids))), choices=choices)
        except StackError as error:
            if release.ids:  # it has results, which a fault of today must not hide
                raise
            release = replace(release, problem=clean(error, 600))
        self.progress.say(f"{release.label} cannot be installed: {release.problem}")
        return release

    def _audit(self, release: Release) -> None:
        """Finishes its audits, repeats those with other waivers, and adds one for the ids that none has."""
        if release.same_as or release.problem:
            return
        lacking, runs = list(self._ids(release)), self.history.audits(release)
        for run in runs:
            has_request = (run.folder / REQUEST).exists()
            ids = stored_options(run.folder)["targets"] if has_request else [row.id for row in run.rows]
            if set(ids) & set(lacking) and not (run.meta["finished"] and self._has_waivers(run)):
                self._run_audit(release, list(dict.fromkeys(ids)), run.folder, self._has_waivers(run))
            lacking = [name for name in lacking if name not in ids]
        if lacking:
            self._run_audit(release, lacking, self.history.audit_folder(release, len(runs) + 1), False)

    def _has_waivers(self, run: Run) -> bool:
        has_request = (run.folder / REQUEST).exists()
        return has_request and list(self.waivers) == list(stored_options(run.folder).get("waivers", []))

    def _run_audit(self, release: Release, ids: list[str], folder: Path, may_resume: bool) -> None:
        self.progress.say(f"Auditing {release.label}")
        phases = [phase for phase in self.options.phases if phase != "perf"] or ["probe"]
        chosen = {"targets": ids, "stack": [self.line.stack_of(release)], "suite": "all", "limit": 0, "phases": phases}
        options = Options.from_json({**vars(self.options), **chosen, "waivers": self.waivers})
        try:
            run = None
            if may_resume:
                with suppress(UsageError):  # what cannot be resumed is begun anew
                    run = run_audit(options, folder, True, Listener())
            run = run or run_audit(options, folder, False, Listener())
            if reused := sum(bool(row.reused) for row in run.rows):
                self.progress.say(f"Reused {counted(reused, 'verdict')} of an earlier run; --fresh seeks them anew")
        except StackError as error:  # such as a module of the user's that cannot be imported at this commit
            self.progress.say(f"{release.label} cannot be audited: {error}")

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

    def _ends(self, outcome: Outcome, whole: Line) -> Comparison | None:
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
        first, last = self._listed(whole.releases[0]) if in_other_shards else outcome.measured[0], outcome.measured[-1]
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

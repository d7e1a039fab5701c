"""Takes releases into a history: passes over a commit that changed nothing, and lists and audits the others."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from envaudit.audit.options import Options
from envaudit.audit.results import Run, stored_options
from envaudit.audit.runner import run_audit
from envaudit.audit.writer import Listener
from envaudit.compare.options import CompareOptions
from envaudit.core.errors import StackError, UsageError
from envaudit.core.target import is_glob, without_version
from envaudit.core.text import clean, counted
from envaudit.history.batch import open_release
from envaudit.history.lines import Line, oldest_first
from envaudit.history.results import History, Release, measured
from envaudit.history.unchanged import build_of, is_unchanged
from envaudit.runs.folder import REQUEST
from envaudit.runs.progress import Progress
from envaudit.runs.session import open_session
from envaudit.stacks.git import find_revision, tags_of
from envaudit.stacks.spec import parse_stack

Waivers = Sequence[dict[str, Any]]


@dataclass
class Intake:
    options: CompareOptions
    line: Line
    history: History
    progress: Progress
    waivers: Waivers
    problems: dict[Release, str] = field(default_factory=dict)
    """Why a release that has been installed could not be listed or audited."""

    def run(self) -> list[Release]:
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
        if release.commit and (release.same_as or not is_known):
            release = self._held_against(replace(release, problem=None, same_as=None, ids=(), choices=()), before)
        if release.same_as is None:
            release = self.listed(release)
            self._audit(release)
        return release

    def _held_against(self, release: Release, before: Sequence[Release]) -> Release:
        spec = parse_stack(self.line.stack_of(release))
        release = replace(release, build=build_of(spec))
        if "shard" in self.history.meta and release.key == self.line.releases[-1].key:
            return release  # the next shard begins with it
        for base in filter(self._has_all_that_is_named, before):
            assert spec.revision is not None
            own_file = os.path.basename(self.options.accepted)
            if is_unchanged(base, self.history.audits(base), spec.revision, release.build, own_file):
                self.progress.say(f"{release.label} builds and uses the same as {base.label}, so it is not measured")
                return replace(release, same_as=base.key, ids=base.ids, choices=base.choices)
        return release

    def _has_all_that_is_named(self, base: Release) -> bool:
        """Its audits cannot say which files a target or a module would use that it lacks."""
        ids = set(map(without_version, self.history.ids_of(base)))
        folders = [run.folder for run in self.history.audits(base) if (run.folder / REQUEST).exists()]
        imports = {name for folder in folders for name in stored_options(folder).get("imports", ())}
        named = {without_version(name) for name in self.options.targets if not is_glob(name)}
        return ids >= named and imports >= set(self.options.imports)

    def listed(self, release: Release) -> Release:
        try:
            if release.problem is None:
                with open_session(self.options, self.progress.say) as session:
                    ids = tuple(open_release(session, self.line.stack_of(release))[1])
                choices = (*release.choices, (self.history.choice, ids))
                return replace(release, ids=tuple(dict.fromkeys((*release.ids, *ids))), choices=choices)
        except StackError as error:
            if release.ids:  # it has results, which a fault of today must not hide
                self.problems[release] = f"{release.label} can no longer be installed: {clean(error)}"
                return release
            release = replace(release, problem=clean(error, 600))
        self.progress.say(f"{release.label} cannot be installed: {release.problem}")
        return release

    def _audit(self, release: Release) -> None:
        """Finishes its audits, repeats those with other terms, and adds one for the ids that none has."""
        if release.same_as or release.problem:
            return
        lacking, runs = list(self.history.ids_of(release)), self.history.audits(release)
        for run in runs:
            has_request = (run.folder / REQUEST).exists()
            ids = stored_options(run.folder)["targets"] if has_request else [row.id for row in run.rows]
            if set(ids) & set(lacking) and not (run.meta["finished"] and self._has_terms(run)):
                self._run_audit(release, list(dict.fromkeys(ids)), run.folder, self._has_terms(run))
            lacking = [name for name in lacking if name not in ids]
        if lacking:
            self._run_audit(release, lacking, self.history.audit_folder(release, len(runs) + 1), False)

    def _has_terms(self, run: Run) -> bool:
        """Today's waivers and phases. Without a phase, its first finding would be laid on the next commit."""
        stored = stored_options(run.folder) if (run.folder / REQUEST).exists() else None
        has_phases = set(self.options.phases) - {"perf", "list"} <= set(run.meta["protocol"]["phases"])
        return stored is not None and has_phases and list(self.waivers) == list(stored.get("waivers", []))

    def _run_audit(self, release: Release, ids: list[str], folder: Path, may_resume: bool) -> None:
        self.progress.say(f"Auditing {release.label}")
        phases = [phase for phase in self.options.phases if phase != "perf"] or ["probe"]
        chosen = {"targets": ids, "stack": [self.line.stack_of(release)], "suite": "all", "limit": 0, "phases": phases}
        options = Options.from_json({**vars(self.options), **chosen, "waivers": self.waivers})
        try:
            run = self._resumed(options, folder) if may_resume else None
            run = run or run_audit(self._with_its_imports(options), folder, False, Listener())
            if reused := sum(bool(row.reused) for row in run.rows):
                self.progress.say(f"Reused {counted(reused, 'verdict')} of an earlier run; --fresh seeks them anew")
        except StackError as error:
            self.problems[release] = f"{release.label} cannot be audited: {clean(error)}"

    def _resumed(self, options: Options, folder: Path) -> Run | None:
        with suppress(UsageError):  # what cannot be resumed is begun anew
            return run_audit(self._with_its_imports(options), folder, True, Listener())
        return None

    def _with_its_imports(self, options: Options) -> Options:
        """A module that a later commit adds, or that this one breaks, must not keep the other targets from an audit."""
        if not options.imports:
            return options
        with open_session(options, self.progress.say) as session:
            failed = {problem.module for problem in open_release(session, options.stack[0])[0].problems}
        return replace(options, imports=tuple(name for name in options.imports if name not in failed))

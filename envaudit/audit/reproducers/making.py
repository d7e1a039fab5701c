"""Runs a reproducer in the subject's stack, and keeps it only if it shows the fault."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from envaudit.audit.cases import Case
from envaudit.audit.in_stack.diagnosis import ScriptJob
from envaudit.audit.reproducers import templates
from envaudit.audit.reproducers.script import Setting, is_plain_error, script_of
from envaudit.audit.rows import Row, Verdict
from envaudit.core.jobs import Ending, Failure, Limits
from envaudit.core.secrets import variables_for
from envaudit.core.target import module_of_file
from envaudit.runs.folder import REPRODUCERS
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.worker.apis import LIBRARIES

_MARGIN_STEPS = 10
"""Chance may spare the step that differed, so a divergence is given this many more."""
_FEW_ACTIONS = 12
_CALLS_A_TIMEOUT = 10
_NAMED_PACKAGES = (*LIBRARIES, "mujoco", "numpy")


class ReproducerMaker:
    def __init__(
        self, runner: PlayRunner[Settings], row: Row, folder: Path, is_local_code: bool, is_masked: bool
    ) -> None:
        self._session, self._subject, self._leniency = runner.session, runner.subject, runner.leniency
        self._row, self._folder, self._is_local_code, self._is_masked = row, folder, is_local_code, is_masked

    def make(self, case: Case) -> str | None:
        """The source of the simplest script that shows it."""
        for candidate in self._candidates(case):
            source = script_of(candidate, self._setting())
            if self._shows(candidate, source):
                return source
        return None

    @property
    def next_path(self) -> str:
        """For the row's next script, in the run's folder."""
        number = 1 + sum(bool(finding.reproducer) for finding in self._row.findings)
        if number == 1 and "-" in self._row.slug:  # a name without a dash could shadow the module that it imports
            return f"{REPRODUCERS}/{self._row.slug}.py"
        return f"{REPRODUCERS}/{self._row.slug}--{number}.py"

    def _candidates(self, case: Case) -> Iterator[Case]:
        """The simplest first."""
        if not case.plays:
            yield case
            return
        index = 0 if case.finding.kind is Verdict.ALIASED else len(case.plays) - 1
        whole = play = case.plays[index]
        if case.finding.kind is Verdict.DIVERGED:
            play = whole.cut((case.finding.step or 0) + _MARGIN_STEPS)
        plays = [play, whole]
        # One action for all is legal only without masks and dying agents; and a hang is waited for only once.
        is_single = self._row.description.agents is None and not self._is_masked
        is_quick = case.failure is None or case.failure.ending is not Ending.TIMEOUT
        if play.actions and play.steps > _FEW_ACTIONS and is_single and is_quick:
            plays.insert(0, replace(play, actions=play.actions[:1] * play.steps))
        for variant in dict.fromkeys(plays):
            yield replace(case, plays=(*case.plays[:index], variant, *case.plays[index + 1 :]))

    def _setting(self) -> Setting:
        session, subject, described = self._session, self._subject, self._row.description
        options, workspace = session.options, session.workspace
        packages = session.packages[subject.stack]
        names = dict.fromkeys((described.package, *_NAMED_PACKAGES, "python"))
        own = [
            Path(module_of_file(str(file))[0])
            for name, file in session.files.named.items()
            if name == subject.target.id
        ]
        first, last = workspace.import_order(subject.stack.spec)
        if subject.stack.spec.interpreter:
            first = [*first, *own]
        else:
            last = [*own, *last]
        start = os.path.realpath(self._folder / REPRODUCERS)

        def relative(paths: list[Path]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(os.path.relpath(path.resolve(), start) for path in paths))

        return Setting(
            subject.target,
            described,
            ", ".join(f"{name} {packages[name]}" for name in names if name in packages),
            (relative(first), relative(last)) if self._is_local_code else None,
            self._leniency,
            options.limits,
            subject.closes,
        )

    def _shows(self, case: Case, source: str) -> bool:
        options = self._session.options
        # The script holds the environment to the run's limits, and must have the room to say so. It shows no progress.
        timeouts = 2 + sum(1 + play.steps for play in case.plays) // _CALLS_A_TIMEOUT
        subject = replace(self._subject, limits=Limits(timeouts * options.timeout + 30, 2 * options.memory_mb + 256))
        job = ScriptJob(variables_for(subject.target.kwargs))
        facts = self._session.run(subject, job, case.hash_seeds[0], source.encode(), "reproducer").facts
        return facts.status == 1 and _is_same_fault(case.failure, facts.said)


def _is_same_fault(failure: Failure | None, said: str) -> bool:
    """A script also exits with 1 when it cannot run at all."""
    if failure is None:
        return templates.FAULT in said
    if failure.ending is Ending.TIMEOUT:
        return "Timeout (" in said
    if is_plain_error(failure):
        place = failure.place
        return failure.error_type in said and (place is None or f"line {place.line}, in {place.function}" in said)
    return templates.FAULT in said and ("Traceback (most recent" not in said or "MemoryError" in said)

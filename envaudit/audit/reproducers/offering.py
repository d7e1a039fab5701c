"""Runs a reproducer in the subject's stack, and keeps it only if it shows the fault."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from envaudit.audit.cases import Case
from envaudit.audit.reproducers import templates
from envaudit.audit.reproducers.script import Setting, script_of
from envaudit.audit.rollouts import Roller
from envaudit.core.jobs import Ending, Limits
from envaudit.core.results import Row, Verdict
from envaudit.core.target import module_of_file
from envaudit.store.files import write_atomically
from envaudit.store.run import REPRODUCERS

_MARGIN_STEPS = 10
"""Chance may spare the step that differed, so a divergence is given this many more."""
_FEW_ACTIONS = 12
_NAMED_PACKAGES = ("gymnasium", "pettingzoo", "mujoco", "numpy")


class Offerer:
    def __init__(self, roller: Roller, row: Row, folder: Path, is_loose: bool, is_masked: bool) -> None:
        self._session, self._subject = roller.session, roller.subject
        self._row, self._folder, self._is_loose, self._is_masked = row, folder, is_loose, is_masked
        self._offered = 0

    def offer(self, case: Case) -> str | None:
        """The script's path in the run's folder."""
        for candidate in self._candidates(case):
            source = script_of(candidate, self._setting())
            if self._shows(candidate, source):
                self._offered += 1
                # A name without a dash could shadow the module that the script imports.
                is_first = self._offered == 1 and "-" in self._row.slug
                path = f"{REPRODUCERS}/{self._row.slug}{'' if is_first else f'--{self._offered}'}.py"
                write_atomically(self._folder / path, source)
                return path
        return None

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
        is_quick = case.failure is None or case.failure.ending is not Ending.TIMEOUT  # a hang is waited for only once
        if play.actions and play.steps > _FEW_ACTIONS and not self._is_masked and is_quick:
            plays.insert(0, replace(play, actions=play.actions[:1] * play.steps))
        for each in dict.fromkeys(plays):
            yield replace(case, plays=(*case.plays[:index], each, *case.plays[index + 1 :]))

    def _setting(self) -> Setting:
        session, subject, described = self._session, self._subject, self._row.description
        options, workspace = session.options, session.workspace
        packages = session.packages[subject.stack]
        names = dict.fromkeys((described.package, *_NAMED_PACKAGES, "python"))
        own = [Path(module_of_file(str(file))[0]) for name, file in session.files.items() if name == subject.target.id]
        paths = dict.fromkeys([*own, *workspace.paths, workspace.folder])
        start = os.path.realpath(self._folder / REPRODUCERS)
        return Setting(
            subject.target,
            described,
            ", ".join(f"{name} {packages[name]}" for name in names if name in packages),
            tuple(os.path.relpath(path.resolve(), start) for path in paths) if self._is_loose else None,
            options.leniency,
            options.limits,
            subject.closes,
        )

    def _shows(self, case: Case, source: str) -> bool:
        options, failure = self._session.options, case.failure
        # The script holds the environment to the run's limits, and must have the room to say so.
        subject = replace(self._subject, limits=Limits(2 * options.timeout + 30, 2 * options.memory_mb + 256))
        facts = self._session.run(subject, "script", case.hash_seeds[0], source.encode(), "reproducer").facts
        sign = templates.FAULT
        if failure is not None and failure.ending is Ending.TIMEOUT:
            sign = "Timeout ("
        elif failure is not None and templates.RAISES.strip() in source:
            sign = failure.message.split()[0].rstrip(":")
        return facts.get("status") == 1 and sign in facts["said"]

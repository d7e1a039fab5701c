"""Learns which tests of other forms apply to an environment, and runs one."""

from __future__ import annotations

import pkgutil
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from envaudit.core.target import Target
from envaudit.core.text import clean
from envaudit.trajectory.play import unpack_plays
from envaudit.worker.job import Job, Phase
from envaudit.worker.loop import revived
from envaudit.worker.making import EnvBuilder
from envaudit.worker.observer import Call, Observer

_ASKED_ENDINGS = 2


@dataclass(frozen=True)
class FormTests:
    names: tuple[str, ...] = ()
    """As `module:name`."""


class FormsObserver(Observer[FormTests]):
    def start(self) -> None:
        self._names: dict[str, None] = {}
        self._questions = 1 + _ASKED_ENDINGS

    def after_call(self, call: Call) -> None:
        outcome = call.outcome
        if self._questions and (outcome.step == 0 if outcome.is_reset else call.env.episodes_ended()):
            self._questions -= 1
            self._names.update(dict.fromkeys(f"{form.__module__}:{form.__name__}" for form in call.env.forms()))
            self.report(FormTests(tuple(self._names)))


@dataclass(frozen=True)
class FormResult:
    difference: str | None = None
    is_promised: bool = True
    """False if the forms need not agree."""


@dataclass(frozen=True)
class FormJob(Job[FormResult]):
    """The body holds a play."""

    name: str
    other_form: Target | None

    def run(self, phase: Phase[FormResult]) -> None:
        def make(target: Target | None = phase.subject) -> Any:
            own = replace(phase, request=replace(phase.request, target=target))
            return EnvBuilder(own, time.process_time).make().env

        (play,) = unpack_plays(phase.body)
        make_other = None if self.other_form is None else partial(make, self.other_form)
        try:
            found = pkgutil.resolve_name(self.name)(play.seed, list(map(revived, play.actions or ())), make, make_other)
            phase.report(FormResult(found and clean(found)))
        except NotImplementedError:
            phase.report(FormResult(is_promised=False))

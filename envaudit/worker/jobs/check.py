"""Runs the upstream checker of the target's API."""

from __future__ import annotations

import functools
import inspect
import random
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from envaudit.core.target import UpstreamCheck
from envaudit.core.text import clean
from envaudit.worker.apis import Adapter, Stopwatch
from envaudit.worker.failures import describe
from envaudit.worker.job import Job, Phase
from envaudit.worker.making import EnvBuilder
from envaudit.worker.process.journal import Journal


@dataclass(frozen=True)
class Checked:
    check: UpstreamCheck | None = None


class CheckJob(Job[Checked]):
    def run(self, phase: Phase[Checked]) -> None:
        # Warnings count from `make` on. Those of an import would come and go with what was imported before.
        builder = EnvBuilder(phase, time.process_time)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            env = builder.make()
            try:
                with warnings.catch_warnings(record=True):
                    checker = env.checker()
            except ImportError as error:
                result = UpstreamCheck("skipped", f"the checker cannot be imported: {describe(error)}")
            else:
                phase.journal.enter("check")
                _show_progress(env, phase.journal)
                result = _check(checker, builder.watch)
        if result.status == "pass" and caught:
            result = UpstreamCheck("warnings", clean(caught[0].message), len(caught))
        phase.report(Checked(result))
        builder.report_seconds()


def _show_progress(env: Adapter, journal: Journal) -> None:
    """The checker calls the environment itself. Its class is changed, as the checker also copies the instance."""
    depth = 0

    def with_beat(method: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(method)
        def call(*arguments: object, **keywords: object) -> object:
            nonlocal depth
            depth += 1
            try:
                return method(*arguments, **keywords)
            finally:
                depth -= 1
                if depth == 0:  # a reset that steps for ever makes no progress
                    journal.beat()

        return call

    for kind in {type(layer) for layer in env.layers()}:
        for name in ("reset", "step"):
            if inspect.isfunction(method := inspect.getattr_static(kind, name, None)):
                setattr(kind, name, with_beat(method))


def _check(checker: Callable[[], None] | None, watch: Stopwatch) -> UpstreamCheck:
    if checker is None:
        return UpstreamCheck("skipped", "this API has no checker")
    random.seed(0)  # PettingZoo's test picks among masked moves with it
    try:
        watch.time(checker)
    except BaseException as error:
        return UpstreamCheck("fail", describe(error))
    return UpstreamCheck("pass")

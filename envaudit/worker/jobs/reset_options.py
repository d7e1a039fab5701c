"""Asks a user's callable for the options of a reset."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass

from envaudit.core.target import Target
from envaudit.trajectory.encoding import action_encoder
from envaudit.worker.failures import Unusable, describe
from envaudit.worker.job import Job, Phase
from envaudit.worker.making import EnvBuilder, named_callable


@dataclass(frozen=True)
class Given:
    encoded: str = ""
    """In hexadecimal."""


@dataclass(frozen=True)
class ResetOptionsJob(Job[Given]):
    """The callable gets an environment that has just been reset with the seed."""

    source: Target
    seed: int

    def run(self, phase: Phase[Given]) -> None:
        env = EnvBuilder(phase, time.process_time).make()
        env.reset(self.seed)
        try:
            options = named_callable(self.source)(env.env)
        except Exception as error:
            reason = error if isinstance(error, Unusable) else describe(error)
            raise Unusable(f"the reset options of {self.source.id} cannot be had: {reason}") from error
        if not isinstance(options, Mapping):
            raise Unusable(f"{self.source.id} must return a dict of reset options, not a {type(options).__name__}")
        phase.report(Given(action_encoder().encode(options).hex()))

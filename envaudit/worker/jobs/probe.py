"""Describes a target: its spaces, limit and agents, and the package and licence behind it."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass, field, replace

from envaudit.core.target import Description
from envaudit.core.text import clean
from envaudit.worker import packages
from envaudit.worker.declared import declared_by
from envaudit.worker.job import Job, Phase
from envaudit.worker.making import EnvBuilder


@dataclass(frozen=True)
class Probed:
    description: Description | None = None
    is_local_code: bool = True
    """Some of its code lies outside the installed packages."""
    declared: dict[str, str] = field(default_factory=dict)
    """Its spaces and limits, part by part."""


class ProbeJob(Job[Probed]):
    def run(self, phase: Phase[Probed]) -> None:
        target = phase.subject
        known = packages.describe(target.package, Description(max_episode_steps=target.max_episode_steps))
        phase.report(Probed(known, packages.is_local_code(target)))
        builder = EnvBuilder(phase, time.process_time)
        env = builder.make()
        if not known.package:  # a user's factory that hands on a package's environment
            known = packages.describe(type(env.layers()[-1]).__module__.partition(".")[0], known)
        known = replace(known, api=env.api)
        phase.report(Probed(known))
        known = replace(known, autoreset_mode=env.autoreset_mode(), nondeterministic=env.is_declared_nondeterministic())
        phase.report(Probed(known))
        env.reset(0)
        observation_space, action_space = env.spaces()
        agents, limit = env.agents(), env.episode_limit()
        known = replace(
            known,
            observation_space=clean(observation_space),
            action_space=clean(action_space),
            agents=None if agents is None else len(agents),
            max_episode_steps=None if limit is None else int(limit),
        )
        phase.report(Probed(known))
        with contextlib.suppress(Exception):  # such as the space of an agent that has not joined yet
            phase.report(Probed(declared=declared_by(env)))
        builder.close(env)
        builder.report_seconds()

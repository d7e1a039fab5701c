"""Describes a target: its spaces, limit and agents, and the package and licence behind it."""

from __future__ import annotations

import time

from envaudit.core.jobs import Job
from envaudit.core.text import clean
from envaudit.worker import packages
from envaudit.worker.journal import Journal
from envaudit.worker.making import Workshop


def run(job: Job, body: bytes, journal: Journal) -> None:
    description = dict(packages.describe(job.subject.package))
    journal.report(description=description)
    workshop = Workshop(job, journal, time.process_time)
    env = workshop.make()
    if not description:  # a user's factory that hands on a package's environment
        description = packages.describe(type(getattr(env.env, "unwrapped", env.env)).__module__.partition(".")[0])
    journal.report(description={**description, "api": env.api})
    env.reset(0)
    observation_space, action_space = env.spaces()
    agents, limit = env.agents(), env.episode_limit()
    journal.report(
        description={
            **description,
            "api": env.api,
            "observation_space": clean(observation_space),
            "action_space": clean(action_space),
            "agents": None if agents is None else len(agents),
            "max_episode_steps": None if limit is None else int(limit),
        }
    )
    workshop.close(env)
    journal.report(environment_seconds=workshop.watch.seconds)

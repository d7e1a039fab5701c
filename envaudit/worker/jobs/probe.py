"""Describes a target: its spaces, limit and agents, and the package and licence behind it."""

from __future__ import annotations

import contextlib
import time

from envaudit.core.jobs import Job
from envaudit.core.text import clean
from envaudit.worker import packages
from envaudit.worker.declared import declared_by
from envaudit.worker.making import Workshop
from envaudit.worker.process.journal import Journal


def run(job: Job, body: bytes, journal: Journal) -> None:
    description: dict[str, object] = dict(packages.describe(job.subject.package))
    journal.report(description=description, is_loose=packages.is_loose(job.subject))
    workshop = Workshop(job, journal, time.process_time)
    env = workshop.make()
    if not description:  # a user's factory that hands on a package's environment
        description.update(packages.describe(type(env.layers()[-1]).__module__.partition(".")[0]))
    description.update(api=env.api)
    journal.report(description=description)
    description.update(autoreset_mode=env.autoreset_mode(), nondeterministic=env.is_declared_nondeterministic())
    journal.report(description=description)
    env.reset(0)
    observation_space, action_space = env.spaces()
    agents, limit = env.agents(), env.episode_limit()
    journal.report(
        description={
            **description,
            "observation_space": clean(observation_space),
            "action_space": clean(action_space),
            "agents": None if agents is None else len(agents),
            "max_episode_steps": None if limit is None else int(limit),
        }
    )
    with contextlib.suppress(Exception):  # such as the space of an agent that has not joined yet
        journal.report(declared=declared_by(env))
    workshop.close(env)
    journal.report(environment_seconds=workshop.watch.seconds)

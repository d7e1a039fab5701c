"""The log probability that a policy gives to each logged action. It needs no environment."""

from __future__ import annotations

from envaudit.core.frames import unpack
from envaudit.core.jobs import Job
from envaudit.offline.in_stack.acting import Actor, source_of
from envaudit.trajectory.decoding import decode
from envaudit.worker.failures import Unusable
from envaudit.worker.process.journal import Journal


def run(job: Job, body: bytes, journal: Journal) -> None:
    """The body holds a list of observations and actions for each episode."""
    source = source_of(job.arguments["source"])
    found: list[list[float | None]] = []
    for node in unpack(body):
        actor = Actor(source, 0, job.arguments["greedy"])
        found.append([])
        for observation, action in decode(node):
            found[-1].append(actor.log_probability(observation, action))
            journal.beat()
        if None in found[-1]:
            raise Unusable("is and wis need a saved policy, or one with a `probability(observation, action)`")
    journal.report(logs=found)

"""Trains from one seed, with PPO, from batches or with the user's command. Each leaves its log in a folder."""

from __future__ import annotations

import os
import time

from envaudit.core.jobs import Job
from envaudit.worker.process.journal import Journal


def run(job: Job, body: bytes, journal: Journal) -> None:
    launch_seconds = time.time() - job.arguments["launched"]
    os.makedirs(job.arguments["folder"], exist_ok=True)
    started = time.perf_counter()
    if job.arguments["command"]:
        from envaudit.training.in_stack import command

        command.train(job, journal)
    elif job.arguments.get("batches"):
        from envaudit.training.in_stack import from_batches

        from_batches.train(job, journal, launch_seconds, started)
    else:
        from envaudit.training.in_stack import ppo

        ppo.train(job, journal, launch_seconds, started)

"""Trains from one seed, with the built-in PPO or with the user's command. Either leaves its log in a folder."""

from __future__ import annotations

import os
import time

from envaudit.core.jobs import Job
from envaudit.worker.journal import Journal


def run(job: Job, body: bytes, journal: Journal) -> None:
    launch_seconds = time.time() - job.arguments["launched"]
    os.makedirs(job.arguments["folder"], exist_ok=True)
    if job.arguments["command"]:
        from envaudit.worker.learning.command import run_command

        run_command(job, journal)
    else:
        started = time.perf_counter()
        from envaudit.worker.learning.ppo import train

        train(job, journal, launch_seconds, started)

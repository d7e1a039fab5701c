"""Plays whole episodes with a saved policy, and reports their returns."""

from __future__ import annotations

import io
import itertools
import math
import time

from envaudit.core.jobs import Job
from envaudit.worker.array_policy import ArrayPolicy
from envaudit.worker.failures import Unusable
from envaudit.worker.loop import chosen_actions, roll_out
from envaudit.worker.making import Workshop
from envaudit.worker.process.journal import Journal

SEED = 1_000_003
MOST_STEPS = 50_000


def run(job: Job, body: bytes, journal: Journal) -> None:
    policy, env = ArrayPolicy(io.BytesIO(body)), Workshop(job, journal, time.perf_counter).make()
    actions = chosen_actions(env, lambda agent, space, observation, info: policy(observation, space))
    returns, total = [], 0.0
    for is_reset, returned in roll_out(env, SEED, itertools.islice(actions, MOST_STEPS)):
        total = 0.0 if is_reset else total + float(returned[1])
        if not math.isfinite(total):
            raise Unusable("a return is not a finite number")
        if env.over and not is_reset:
            returns.append(total)
            if len(returns) == job.arguments["episodes"]:
                break
    journal.report(returns=returns)

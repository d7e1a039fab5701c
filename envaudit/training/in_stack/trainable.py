"""Says whether a target can be trained, and at what reward it counts as solved."""

from __future__ import annotations

import math
import time

from envaudit.core.jobs import Job
from envaudit.worker.array_policy import layout_of
from envaudit.worker.failures import Unusable
from envaudit.worker.making import Workshop
from envaudit.worker.process.journal import Journal


def run(job: Job, body: bytes, journal: Journal) -> None:
    env = Workshop(job, journal, time.perf_counter).make()
    if job.arguments["is_ppo"]:
        observation, action = map(layout_of, env.spaces())
        instead = "give --algorithm pg, or a command of your own after --"
        if env.api != "gymnasium":
            raise Unusable(f"PPO takes a single Gymnasium environment, not the {env.api} API; {instead}")
        if observation is None or action is None or action["kind"] == "parts":
            raise Unusable(f"PPO cannot take its {'observation' if observation is None else 'action'} space; {instead}")
    threshold = getattr(getattr(env.env, "spec", None), "reward_threshold", None)
    journal.report(reward_threshold=float(threshold) if threshold is not None and math.isfinite(threshold) else None)

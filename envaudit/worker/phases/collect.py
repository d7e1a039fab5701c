"""Plays an episode for each seed, each on a new instance, so that it can be replayed alone."""

from __future__ import annotations

import sys
import time
from typing import Any

import numpy as np

from envaudit.core.jobs import Job
from envaudit.trajectory.record import journal_of
from envaudit.worker.acting import play_episode, policies_of, source_of
from envaudit.worker.declared import declared_by
from envaudit.worker.failures import Unusable
from envaudit.worker.journal import Journal
from envaudit.worker.making import Workshop

_MOST_BOUNDS = 1 << 20


def run(job: Job, body: bytes, journal: Journal) -> None:
    given, workshop = job.arguments, Workshop(job, journal, time.perf_counter)
    loaded = {name: source_of(source) for name, source in given["sources"].items()}
    for number, seed in enumerate(given["seeds"]):
        env = workshop.make()
        policies = policies_of(env, given["agents"])
        if unused := loaded.keys() - {"", *policies.values()}:
            raise Unusable(
                f"no agent has the policy {min(unused)}; theirs are {', '.join(dict.fromkeys(policies.values()))}"
            )
        sources = {name: loaded.get(name, loaded.get("")) for name in policies.values()}
        trajectory, logs = play_episode(env, seed, policies, sources, given["steps"], given["greedy"])
        if number == 0:
            journal.report(api=env.api, declared=declared_by(env), policies=list(policies.items()))
            journal.report(spaces=list(map(_described, env.spaces())) if given["describes"] else None)
        journal.report(**{f"logs {seed}": list(logs.items())})
        journal.write(journal_of(trajectory, sys.maxsize))
        workshop.close(env)


def _described(space: Any) -> dict[str, Any] | None:
    """As Minari stores a space; None for one that it cannot."""
    kinds = {each.__name__ for each in type(space).__mro__}
    if kinds & {"Dict", "Tuple"}:
        parts = {k: _described(v) for k, v in (space.spaces.items() if "Dict" in kinds else enumerate(space.spaces))}
        found = (
            {"type": "Dict", "subspaces": parts}
            if "Dict" in kinds
            else {"type": "Tuple", "subspaces": list(parts.values())}
        )
        return None if None in parts.values() else found
    kind = next(iter(kinds & {"Box", "Discrete", "MultiDiscrete", "MultiBinary"}), None)
    names = {"Box": ("shape", "low", "high"), "MultiDiscrete": ("nvec", "start"), "MultiBinary": ("n",)}.get(
        kind or "", ("n", "start")
    )
    if kind is None or np.prod(space.shape) > _MOST_BOUNDS:
        return None
    return {
        "type": kind,
        "dtype": str(space.dtype),
        **{name: np.asarray(getattr(space, name, 0)).tolist() for name in names},
    }

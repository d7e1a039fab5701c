"""Plays an episode for each seed, each on a new instance, so that it can be replayed alone."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from envaudit.core.frames import pack, pack_json, unpack
from envaudit.core.target import Target
from envaudit.offline.in_stack.acting import Logs, play_episode, policies_of, source_of
from envaudit.trajectory import record
from envaudit.trajectory.record import Trajectory
from envaudit.worker.apis.spaces import Kind, Space
from envaudit.worker.declared import declared_by
from envaudit.worker.failures import Unusable
from envaudit.worker.job import Job, Phase
from envaudit.worker.making import EnvBuilder
from envaudit.worker.process.journal import Journal

_LOGS = b"$"
_MOST_BOUNDS = 1 << 20
_FULL_JOURNAL_BYTES = 16 << 20


@dataclass(frozen=True)
class Collected:
    api: str = ""
    declared: dict[str, str] = field(default_factory=dict)
    policies: tuple[tuple[Any, str], ...] = ()
    """Each agent with its policy. An agent's name need not be a text."""
    spaces: list[Any] | None = None
    """As Minari stores them."""


@dataclass(frozen=True)
class CollectJob(Job[Collected]):
    """The journal holds each episode, and its actions' log probabilities for `read_logs`."""

    seeds: tuple[int, ...]
    sources: dict[str, Target | None]
    agents: list[tuple[str, str]]
    steps: int
    """The most in one episode."""
    greedy: bool
    describes_spaces: bool
    enough_steps: int

    def run(self, phase: Phase[Collected]) -> None:
        builder = EnvBuilder(phase, time.perf_counter)
        loaded = {name: source_of(source) for name, source in self.sources.items()}
        size = steps = 0
        for number, seed in enumerate(self.seeds):
            env = builder.make()
            policies = policies_of(env, self.agents)
            if unused := loaded.keys() - {"", *policies.values()}:
                raise Unusable(
                    f"no agent has the policy {min(unused)}; theirs are {', '.join(dict.fromkeys(policies.values()))}"
                )
            sources = {name: loaded.get(name, loaded.get("")) for name in policies.values()}
            trajectory, logs = play_episode(env, seed, policies, sources, self.steps, self.greedy)
            if number == 0:
                spaces = list(map(_described, env.spaces())) if self.describes_spaces else None
                phase.report(Collected(env.api, declared_by(env), tuple(policies.items()), spaces))
            phase.journal.write(pack_json(list(logs.items()), _LOGS))
            size += _write(trajectory, phase.journal)
            builder.close(env)
            steps += len(trajectory.actions)
            if size > _FULL_JOURNAL_BYTES or steps >= self.enough_steps:  # the other seeds are for the next job
                return


def read_logs(journal: bytes) -> list[Logs]:
    """One for each episode, in order."""
    return [dict(json.loads(payload)) for tag, payload in unpack(journal) if tag == _LOGS]


def _write(trajectory: Trajectory, journal: Journal) -> int:
    """Step by step, as a second copy of a long episode of images would not fit in memory. Returns its bytes."""
    journal.write(pack_json(trajectory.seed, record.BEGIN))
    for outcome in trajectory.outcomes:
        if not outcome.is_reset:
            journal.hold(pack(record.ACTION, trajectory.actions[outcome.step - 1]))
        journal.write(pack(record.RESET if outcome.is_reset else record.STEP, outcome.encoded))
    journal.write(pack_json(trajectory.endings, record.END))
    return sum(len(outcome.encoded) for outcome in trajectory.outcomes)


def _described(space: Space) -> dict[str, Any] | None:
    """As Minari stores a space; None for one that it cannot."""
    if space.kind in (Kind.DICT, Kind.TUPLE):
        parts = {key: _described(part) for key, part in space.keyed_parts()}
        if None in parts.values():
            return None
        return {"type": space.kind.value, "subspaces": parts if space.kind is Kind.DICT else list(parts.values())}
    if space.kind is None or np.prod(space.shape) > _MOST_BOUNDS:
        return None
    low, high = space.limits()
    numbers = {
        Kind.BOX: {"shape": space.shape, "low": low, "high": high},
        Kind.DISCRETE: {"n": space.sizes, "start": space.starts},
        Kind.MULTI_DISCRETE: {"nvec": space.sizes, "start": space.starts},
        Kind.MULTI_BINARY: {"n": space.sizes},
    }[space.kind]
    listed = {name: np.asarray(value).tolist() for name, value in numbers.items()}
    return {"type": space.kind.value, "dtype": str(space.dtype), **listed}

"""The policies of a data set: they play whole episodes, and give the probability of each action."""

from __future__ import annotations

import fnmatch
import itertools
import json
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Union, cast

import numpy as np

from envaudit.core.frames import pack_json, unpack
from envaudit.core.target import Target, is_saved_policy
from envaudit.offline.batches.batch import DEFAULT_POLICY, pick, stacked
from envaudit.trajectory import record
from envaudit.trajectory.decoding import decode
from envaudit.trajectory.encoding import action_encoder
from envaudit.trajectory.record import FIELDS, Outcome, OutcomeEncoder, Trajectory
from envaudit.worker.apis import Adapter
from envaudit.worker.apis.base import action_mask
from envaudit.worker.apis.spaces import Kind, Space
from envaudit.worker.failures import Unusable
from envaudit.worker.job import Job, Phase
from envaudit.worker.jobs.probe import declared_by
from envaudit.worker.loop import chosen_actions, roll_out
from envaudit.worker.making import EnvBuilder
from envaudit.worker.policy import ArrayPolicy, Policy, layout_of
from envaudit.worker.sampling import Sampler

MOST_EPISODE_BYTES = 980 << 20
"""An episode is cut before its record passes this, so that one journal holds it, and also its replay."""
_FULL_JOURNAL_BYTES = 16 << 20
_MOST_BOUNDS = 1 << 20
_LOGS = b"$"

Source = Union[ArrayPolicy, Target, None]
"""None takes legal actions at random."""
Logs = dict[Any, list[Union[float, None]]]


def source_of(target: Target | None) -> Source:
    try:
        return ArrayPolicy(target.name) if target and is_saved_policy(target.id) else target
    except ValueError as error:
        raise Unusable(f"the policy {target and target.id} cannot be loaded: {error}") from error


def policies_of(env: Adapter, patterns: Sequence[Sequence[str]]) -> dict[Any, str]:
    """Each agent's policy: that of the first pattern that matches its name, or else one of its own."""
    env.require_one_environment()
    agents = env.agents()
    for pattern, _ in patterns:
        if not fnmatch.filter(map(str, agents or ()), pattern):
            raise Unusable(f"no agent matches {pattern}; it has {', '.join(map(str, agents or ())) or 'a single one'}")
    if agents is None:
        return {None: DEFAULT_POLICY}

    def policy_of(agent: str) -> str:
        return next((policy for pattern, policy in patterns if fnmatch.fnmatchcase(agent, pattern)), agent)

    return {agent: policy_of(str(agent)) for agent in agents}


class Actor:
    """One policy, for one episode."""

    def __init__(self, source: Source, seed: int, greedy: bool) -> None:
        self._source, self._rng = source, None if greedy else np.random.default_rng(seed)
        self._own = Policy(source, seed) if isinstance(source, Target) else None
        self._choose = self._own or Sampler(seed)

    def act(self, agent: Any, space: Space, observation: Any, info: Any) -> tuple[Any, float | None]:
        """The action is as a batch gives it back, so that a replay gets just the same."""
        if isinstance(self._source, ArrayPolicy):
            action = self._saved(self._source.sample, observation, space, self._rng)
        else:
            action = pick(stacked([self._choose(agent, space, observation, info)]), 0)
        if self._source is None:
            return action, _log_uniform(space, action_mask(observation, info))
        return action, self.log_probability(observation, action)

    def log_probability(self, observation: Any, action: Any) -> float | None:
        if not isinstance(self._source, ArrayPolicy):
            return self._own.log_probability(observation, action) if self._own else None
        if self._rng is None:
            return 0.0 if np.array_equal(self._saved(self._source, observation), action) else -np.inf
        return float(self._saved(self._source.log_probability, observation, action))

    def _saved(self, call: Any, *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except (ValueError, LookupError, TypeError) as error:
            raise Unusable(f"the saved policy does not fit: {error}") from error


def _log_uniform(space: Space, mask: Any) -> float | None:
    layout = layout_of(space) or {"kind": None}
    if mask is not None:
        is_plain = layout["kind"] == "choices" and np.shape(mask) == tuple(layout["sizes"])
        return -float(np.log(max(1, int(np.count_nonzero(mask))))) if is_plain and not layout["shape"] else None
    if layout["kind"] == "numbers" and space.dtype.kind == "f":
        if (spans := space.spans()) is None:
            return None
        return -float(np.log(np.extract(spans > 0, spans)).sum())
    if layout["kind"] not in ("choices", "flags"):
        return None
    sizes = layout.get("sizes") or [2] * int(np.prod(layout["shape"]))
    return -float(np.log(sizes).sum()) if sizes else None


def play_episode(
    env: Adapter, seed: int, policies: dict[Any, str], sources: Mapping[str, Source], steps: int, greedy: bool = False
) -> tuple[Trajectory, Logs]:
    """Up to so many steps and MOST_EPISODE_BYTES, every value kept whole; and each agent's log probabilities."""
    actors = {name: Actor(source, seed + (n << 32), greedy) for n, (name, source) in enumerate(sources.items())}
    logs: Logs = defaultdict(list)

    def choose(agent: Any, space: Space, observation: Any, info: Any) -> Any:
        if agent not in policies:
            raise Unusable(f"the agent {agent} is not among its possible_agents")
        action, log = actors[policies[agent]].act(agent, space, observation, info)
        logs[agent].append(log)
        return action

    def stored(action: Any) -> Any:
        actions.append(encode_action(action))
        return action

    actions: list[bytes] = []
    outcomes, encoder, encode_action = [], OutcomeEncoder(FIELDS), action_encoder().encode
    size = 0
    for is_reset, returned in roll_out(env, seed, map(stored, itertools.islice(chosen_actions(env, choose), steps))):
        outcomes.append(Outcome(len(actions), is_reset, encoder.encode(returned)))
        if encoder.has_digests:
            most, factor = record.WHOLE_ARRAY_BYTES >> 20, record.INLINE_FIELD_FACTOR
            raise Unusable(f"a data set holds arrays of up to {most} MB and fields of {factor * most} MB")
        if env.over and not is_reset:
            return Trajectory(seed, tuple(actions), tuple(outcomes), endings=(len(actions),)), logs
        step_bytes = len(outcomes[-1].encoded) + (0 if is_reset else len(actions[-1]))
        size += step_bytes
        if size + step_bytes > MOST_EPISODE_BYTES:
            break
    return Trajectory(seed, tuple(actions), tuple(outcomes)), logs


@dataclass(frozen=True)
class Probabilities:
    logs: list[list[float]] = field(default_factory=list)


@dataclass(frozen=True)
class ProbabilitiesJob(Job[Probabilities]):
    """It needs no environment. The body holds a list of observations and actions for each episode."""

    source: Target
    greedy: bool

    def run(self, phase: Phase[Probabilities]) -> None:
        source = source_of(self.source)
        found: list[list[float | None]] = []
        for node in unpack(phase.body):
            actor = Actor(source, 0, self.greedy)
            found.append([])
            for observation, action in decode(node):
                found[-1].append(actor.log_probability(observation, action))
                phase.journal.beat()
            if None in found[-1]:
                raise Unusable("is and wis need a saved policy, or one with a `probability(observation, action)`")
        phase.report(Probabilities(cast(list[list[float]], found)))


@dataclass(frozen=True)
class Collected:
    api: str = ""
    declared: dict[str, str] = field(default_factory=dict)
    policies: tuple[tuple[Any, str], ...] = ()
    """Each agent with its policy. An agent's name need not be a text."""
    spaces: list[Any] | None = None
    spec: str | None = None
    """As Minari stores them."""


@dataclass(frozen=True)
class CollectJob(Job[Collected]):
    """Plays each seed on a new instance, so that it replays alone. The journal also has the logs for `read_logs`."""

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
                theirs = ", ".join(dict.fromkeys(policies.values()))
                raise Unusable(f"no agent has the policy {min(unused)}; theirs are {theirs}")
            sources = {name: loaded.get(name, loaded.get("")) for name in policies.values()}
            trajectory, logs = play_episode(env, seed, policies, sources, self.steps, self.greedy)
            if number == 0:
                spaces = list(map(_described, env.spaces())) if self.describes_spaces else None
                phase.report(Collected(env.api, declared_by(env), tuple(policies.items()), spaces, env.spec_text()))
            phase.journal.write(pack_json(list(logs.items()), _LOGS))
            for frames in record.frames_of(trajectory):  # a second copy of a long episode would not fit in memory
                phase.journal.write(frames)
            size += sum(len(outcome.encoded) for outcome in trajectory.outcomes)
            builder.close(env)
            steps += len(trajectory.actions)
            if size > _FULL_JOURNAL_BYTES or steps >= self.enough_steps:  # the other seeds are for the next job
                return


def read_logs(journal: bytes) -> list[Logs]:
    """One for each episode, in order."""
    return [dict(json.loads(payload)) for tag, payload in unpack(journal) if tag == _LOGS]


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

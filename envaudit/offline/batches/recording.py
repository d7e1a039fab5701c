"""From one episode's trajectory to its batch."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from envaudit.core.errors import DataError
from envaudit.core.frames import unpack
from envaudit.offline.batches.batch import Batch, MultiAgentBatch, SampleBatch, objects, stacked
from envaudit.trajectory import tags
from envaudit.trajectory.decoding import Described, Node, decode, node_of, pairs_of
from envaudit.trajectory.record import Trajectory
from envaudit.worker.apis import api_named

PACKED = ("obs", "new_obs", "actions")
"""JSON's lists would lose their dtypes, and a replay needs those."""

_Row = tuple[Any, int, Any, Any, Sequence[Any]]
"""An agent, the step, its observation and action, and the five values that it then got."""


def batch_of(
    trajectory: Trajectory,
    api: str,
    episode_id: int,
    policies: Mapping[Any, str] | None = None,
    logs: Mapping[Any, Sequence[float | None]] | None = None,
) -> Batch:
    """`policies` has each agent's, and `logs` the log probabilities of each agent's actions; a lone agent is None."""
    ends = [number for number, outcome in enumerate(trajectory.outcomes) if outcome.is_reset][1:]
    outcomes = trajectory.outcomes[: min(ends, default=None)]
    calls = [[plain(node) for node in unpack(outcome.encoded)] for outcome in outcomes]
    actions = [plain(node_of(action), is_action=True) for action in trajectory.actions[: len(calls) - 1]]
    by_agent: dict[Any, list[_Row]] = defaultdict(list)
    adapter = api_named(api)
    rows_of = _single
    if adapter.has_agents:
        rows_of = _in_turn if adapter.takes_turns else _parallel
    for row in rows_of(calls, actions):
        by_agent[row[0]].append(row)
    if not by_agent:
        raise DataError("an episode has no step")
    constants = {"eps_id": episode_id, "seed": trajectory.seed}
    if not adapter.has_agents:
        first_infos = objects([calls[0][4], *[None] * (len(actions) - 1)])
        return SampleBatch({**_columns(by_agent[None], constants, (logs or {}).get(None)), "reset_infos": first_infos})
    known, parts = list(dict.fromkeys([*(policies or ()), *by_agent])), defaultdict(list)
    for agent, rows in by_agent.items():
        own = {**constants, "agent_index": known.index(agent), "agent_id": agent, "eps_len": len(actions)}
        parts[(policies or {}).get(agent, str(agent))].append(SampleBatch(_columns(rows, own, (logs or {}).get(agent))))
    count = len({row[1] for rows in by_agent.values() for row in rows})
    return MultiAgentBatch({policy: SampleBatch.concat(batches) for policy, batches in parts.items()}, count)


def plain(node: Node, is_action: bool = False) -> Any:
    """What a packed column can hold. An object becomes a dict of its attributes, which cannot be played again."""
    tag, payload = node
    if tag == tags.DICT:
        return {_key(decode(key)): plain(item, is_action) for key, item in pairs_of(payload)}
    if tag in (tags.LIST, tags.TUPLE):
        return (list if tag == tags.LIST else tuple)(plain(item, is_action) for item in unpack(payload))
    value = decode(node)
    is_array = isinstance(value, (np.ndarray, np.generic))
    if value.dtype.kind in "biufc" if is_array else not isinstance(value, (Described, frozenset, complex)):
        return value
    if is_action:
        raise DataError("a batch cannot store its actions, which are not plain numbers or text")
    if tag in (tags.INSTANCE, tags.SET, tags.OBJECTS):
        parts = [plain(item) for item in unpack(payload)]
        return parts[1] if tag == tags.INSTANCE else parts[tag == tags.OBJECTS :]
    return value.tolist() if is_array and value.dtype.kind in "SU" else repr(value)


def _key(key: Any) -> Any:
    key = key.item() if isinstance(key, np.generic) else key
    return key if key is None or isinstance(key, (str, int, float)) else repr(key)


def _single(calls: list[list[Any]], actions: list[Any]) -> Iterator[_Row]:
    for step, action in enumerate(actions):
        yield None, step, calls[step][0], action, calls[step + 1]


def _parallel(calls: list[list[Any]], actions: list[Any]) -> Iterator[_Row]:
    for step, chosen in enumerate(actions):
        before = calls[step]
        after = [field if isinstance(field, dict) else {} for field in calls[step + 1]]
        for agent, action in chosen.items():
            if agent in before[0]:  # where an agent gets no last observation, its one before stands again
                defaults: tuple[Any, ...] = (before[0][agent], 0.0, False, False, {})
                got = [field.get(agent, default) for field, default in zip(after, defaults)]
                yield agent, step, before[0][agent], action, got


def _in_turn(calls: list[list[Any]], actions: list[Any]) -> Iterator[_Row]:
    """A turn's outcome is what the agent sees at its next. What it earned before its first is added to that."""
    waiting: dict[Any, tuple[int, Any, Any, float]] = {}
    for step, call in enumerate(calls):
        for agent in call[0]:
            got = [field[agent] for field in call]
            early = 0.0 if agent in waiting else float(got[1])
            if agent in waiting:
                turn, observation, action, before = waiting.pop(agent)
                yield agent, turn, observation, action, [got[0], got[1] + before, *got[2:]]
            if step < len(actions) and actions[step] is not None:
                waiting[agent] = (step, got[0], actions[step], early)


def _columns(rows: list[_Row], constants: dict[str, Any], logs: Sequence[float | None] | None) -> dict[str, Any]:
    _, steps, observations, actions, outcomes = zip(*rows)
    after, rewards, terminated, truncated, infos = zip(*outcomes)
    columns = {"obs": stacked(observations), "new_obs": stacked(after), "actions": stacked(actions), "t": list(steps)}
    try:
        columns["rewards"] = np.array(rewards, float).reshape(len(rows))
    except (TypeError, ValueError) as error:
        raise DataError("a batch needs one number as each step's reward") from error
    columns.update(terminateds=list(map(bool, terminated)), truncateds=list(map(bool, truncated)), infos=objects(infos))
    if logs and len(known := [log for log in logs[: len(rows)] if log is not None]) == len(rows):
        columns.update(action_logp=known, action_prob=[math.exp(min(log, 700)) for log in known])
    return {**columns, **{name: [value] * len(rows) for name, value in constants.items()}}

"""From a data set's batches back to trajectories, in which a replay can be held against them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from envaudit.offline.batches.batch import Batch, SampleBatch, mapped, pick, size_of
from envaudit.offline.batches.episodes import End, group_episodes, is_single_agent
from envaudit.trajectory.encoding import action_encoder
from envaudit.trajectory.play import Play
from envaudit.trajectory.record import FIELDS, Outcome, OutcomeEncoder, Trajectory
from envaudit.worker.apis import api_named

Agents = dict[Any, SampleBatch]
"""One episode's rows, by agent. A lone agent is None."""


@dataclass(frozen=True)
class Logged:
    agents: Agents
    is_finished: bool
    has_gaps: bool = False

    @property
    def obstacle(self) -> str | None:
        """Why it cannot be replayed."""
        for agent, rows in self.agents.items():
            if "seed" not in rows or not isinstance(rows["seed"][0], int | np.integer):
                return "it has no seed to replay from"
            if "reset_options" in rows:
                return "it was reset with options"
            needed = ("obs", "actions", "rewards", *(() if agent is None else ("t", "eps_len")))
            if missing := [name for name in needed if name not in rows]:
                return f"it has no {missing[0]}"
        if self.has_gaps or not any(_steps(rows)[0] == 0 for rows in self.agents.values()):
            return "some of its steps are missing"
        return None

    @property
    def size_bytes(self) -> int:
        return sum(map(size_of, self.agents.values()))

    def play(self, api: str) -> Play:
        """In turn-taking games, the steps that no row has are those of agents that are done."""
        chosen: dict[int, dict[Any, Any]] = defaultdict(dict)
        for agent, rows in self.agents.items():
            for number, step in enumerate(_steps(rows)):
                chosen[step][agent] = pick(rows["actions"], number)
        some, encode = next(iter(self.agents.values())), action_encoder().encode
        count = some.count if None in self.agents else int(some["eps_len"][0])
        if not self.is_finished:  # the last turns have no rows, so their actions are not known
            count = next((step for step in range(count) if step not in chosen), count)
        act_at_once = api_named(api).has_agents and not api_named(api).takes_turns
        actions = [chosen[n] if act_at_once else next(iter(chosen[n].values()), None) for n in range(count)]
        return Play(int(some["seed"][0]), count, tuple(map(encode, actions)), closes=True, rests=True)


def logged_episodes(batches: Iterable[Batch]) -> Iterator[Logged]:
    for is_single, lines in groupby(batches, is_single_agent):
        for parts in group_episodes(lines):
            agents = {None if is_single else _agent_of(part.batch, n): part.batch for n, part in enumerate(parts)}
            yield Logged(agents, all(part.end is not End.OPEN for part in parts), any(part.has_gaps for part in parts))


def _agent_of(rows: SampleBatch, number: int) -> Any:
    return rows["agent_id"][:1].tolist()[0] if "agent_id" in rows else number


def _steps(rows: SampleBatch) -> Sequence[int]:
    return rows["t"].astype(int).tolist() if "t" in rows else range(rows.count)


def paired(logged: Logged, replayed: Logged, play: Play, is_exact: bool) -> tuple[Trajectory, Trajectory]:
    """Both with just what the data holds. Unless it `is_exact`, its infos are left out and its dtypes are used."""
    theirs = {
        agent: rows if is_exact or agent not in logged.agents else _cast(rows, logged.agents[agent])
        for agent, rows in replayed.agents.items()
    }
    names = set.intersection(*map(set, logged.agents.values())) - (set() if is_exact else {"infos", "reset_infos"})
    old, new = _calls(logged.agents, names), _calls(theirs, names)
    if not (logged.is_finished or None in logged.agents):  # the replay may not reach the turn that shows an outcome
        old = {step: {agent: call[agent] for agent in call if agent in new.get(step, ())} for step, call in old.items()}
        old = {step: call for step, call in old.items() if call}
    last = max(old)
    if not is_exact and None in new.get(last, ()) and old[last][None][3]:  # Minari marks what it cut as truncated
        new[last][None][3] = old[last][None][3]
    return _trajectory(old, play), _trajectory(new, play)


def _cast(rows: SampleBatch, like: SampleBatch) -> SampleBatch:
    def cast(ours: Any, theirs: Any) -> Any:
        fits = theirs.dtype.kind in ("f", ours.dtype.kind) and ours.dtype.kind in "iuf"
        return ours.astype(theirs.dtype) if fits else ours

    columns = dict(rows)
    for name in {"obs", "new_obs", "rewards"} & like.keys():
        try:
            columns[name] = mapped(cast, rows[name], like[name])
        except (LookupError, TypeError, AttributeError):  # they differ in form, which the comparison will say
            continue
    return SampleBatch(columns)


def _calls(agents: Agents, names: set[str]) -> dict[int, dict[Any, list[Any]]]:
    """The five fields of each agent, by step. Step 0 is the reset."""
    calls: dict[int, dict[Any, list[Any]]] = defaultdict(dict)
    for agent, rows in agents.items():
        ends = rows.ends

        def cell(name: str, number: int, rows: SampleBatch = rows) -> Any:
            return pick(rows[name], number) if name in names and name in rows and number < rows.count else None

        for number, step in enumerate(_steps(rows)):
            if number == 0:
                calls[step][agent] = [cell("obs", 0), None, None, None, cell("reset_infos", 0)]
            after = cell("new_obs", number) if "new_obs" in names else cell("obs", number + 1)
            ended = ends[number] if "dones" in names else cell("terminateds", number)
            reward, truncated, info = (cell(name, number) for name in ("rewards", "truncateds", "infos"))
            calls[step + 1][agent] = [after, reward, ended, truncated, info]
    return calls


def _trajectory(calls: dict[int, dict[Any, list[Any]]], play: Play) -> Trajectory:
    encode, outcomes = OutcomeEncoder(FIELDS).encode, []
    for step, call in sorted(calls.items()):
        fields = call.get(None) or [{agent: own[index] for agent, own in call.items()} for index in range(len(FIELDS))]
        outcomes.append(Outcome(step, step == 0, encode(fields)))
    return Trajectory(play.seed, play.actions or (), tuple(outcomes))

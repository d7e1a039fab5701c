"""What a data set holds, from one pass over it."""

import statistics
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from envaudit.core.measurement import finite
from envaudit.offline.batches.batch import Batch, MultiAgentBatch, length_of, mapped
from envaudit.offline.batches.episodes import join_episodes
from envaudit.offline.batches.reader import JsonReader
from envaudit.offline.folder import fit_to_store, load_about
from envaudit.offline.results import Contents, Missing, Tally


@np.errstate(all="ignore")
def contents_of(reader: JsonReader) -> Contents:
    """An episode is a distinct `eps_id`, or else one agent's rows up to an end. Its return is all its agents'."""
    seen, ends = Counter[str](), Counter[str]()
    columns: dict[str, str] = {}

    def watched(batch: Batch) -> Batch:
        seen.update(steps=batch.count, lines=1, multi_agent_lines=isinstance(batch, MultiAgentBatch))
        for rows in batch.policy_batches.values():
            columns.update({name: _form(rows[name]) for name in rows.keys() - columns.keys()})
        return batch

    returns: dict[Any, float] = defaultdict(float)
    unfinished, seeded = set(), set()
    policies: dict[str, Tally] = defaultdict(Tally)
    agents: dict[str, Tally] = defaultdict(Tally)
    numbers = Counter[tuple[str, Any]]()
    for episode in join_episodes(map(watched, reader), ("rewards", "seed", "agent_id")):
        rows, who = episode.batch, (episode.policy, episode.agent_index)
        numbers[who] += 1
        key = ("number", numbers[who]) if episode.id is None else episode.id
        total = float(rows["rewards"].sum(dtype=float)) if "rewards" in rows else np.nan
        returns[key] += total
        ends[episode.end.value] += 1
        if not episode.is_whole:
            unfinished.add(key)
        if "seed" in rows and rows["seed"][0] is not None:
            seeded.add(key)
        agent = rows["agent_id"][0] if "agent_id" in rows else "{} {}".format(*who).removesuffix(" None")
        for tally in (policies[episode.policy], agents[str(agent)]):
            tally.steps += rows.count
            tally.episodes += 1
            tally.reward_sum = None if tally.reward_sum is None else finite(tally.reward_sum + total)
    about = fit_to_store(load_about(reader.files))
    return Contents(
        steps=seen["steps"],
        episodes=len(returns),
        reward_sum=finite(sum(returns.values())),
        skipped_lines=reader.skipped_lines,
        skipped_columns=reader.skipped_columns,
        files=len(reader.files),
        lines=seen["lines"],
        unfinished_episodes=len(unfinished),
        seeded_episodes=len(seeded),
        ends=dict(ends),
        returns=_figures([value for key, value in returns.items() if key not in unfinished]),
        policies=dict(sorted(policies.items())) if seen["multi_agent_lines"] else {},
        agents=dict(sorted(agents.items())) if seen["multi_agent_lines"] else {},
        columns=dict(sorted(columns.items())),
        problems=reader.problems,
        about={name: about[name] for name in ("target", "kwargs", "policies", "stack") if name in about},
    )


def _form(column: Any) -> str:
    if length_of(column) is None:
        return "no rows"
    return str(mapped(lambda array: f"{array.dtype}{list(array.shape[1:]) or ''}", column)).replace("'", "")


def _figures(returns: list[float]) -> dict[str, float] | Missing:
    if not returns:
        return Missing("no episode has an end")
    if finite(sum(returns)) is None:
        return Missing("a reward is absent or not finite")
    return {"min": min(returns), "mean": statistics.fmean(returns), "max": max(returns)}

"""What a data set holds, from one pass over it."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from envaudit.core.measurement import finite
from envaudit.offline.batches.batch import Batch, MultiAgentBatch, length_of, mapped
from envaudit.offline.batches.episodes import join_episodes
from envaudit.offline.batches.reader import JsonReader
from envaudit.offline.folder import fit_to_store, load_about

SCHEMA = 1


@dataclass
class Tally:
    steps: int = 0
    episodes: int = 0
    reward_sum: float | None = 0.0


@dataclass
class _Seen:
    steps: int = 0
    lines: int = 0
    is_multi_agent: bool = False
    columns: dict[str, Any] = field(default_factory=dict)


def _watched(reader: JsonReader, seen: _Seen) -> Iterator[Batch]:
    for batch in reader:
        seen.steps, seen.lines = seen.steps + batch.count, seen.lines + 1
        seen.is_multi_agent |= isinstance(batch, MultiAgentBatch)
        for rows in batch.policy_batches.values():
            for name in rows.keys() - seen.columns.keys():
                is_regular = length_of(rows[name]) is not None
                seen.columns[name] = _forms(rows[name]) if is_regular else "no rows"
        yield batch


def _forms(column: Any) -> str:
    def form(array: Any) -> str:
        return f"{array.dtype}{list(array.shape[1:]) or ''}"

    return str(mapped(form, column)).replace("'", "")


@np.errstate(all="ignore")
def contents_of(reader: JsonReader) -> dict[str, Any]:
    """An episode is a distinct `eps_id`, or else one agent's rows up to an end. Its return is all its agents'."""
    seen, ends = _Seen(), Counter[str]()
    returns: dict[Any, float] = defaultdict(float)
    unfinished, seeded = set(), set()
    tallies: dict[tuple[str, str], Tally] = defaultdict(Tally)
    numbers = Counter[tuple[str, Any]]()
    for episode in join_episodes(_watched(reader, seen), ("rewards", "seed", "agent_id")):
        rows, who = episode.batch, (episode.policy, episode.agent_index)
        numbers[who] += 1
        key = ("number", numbers[who]) if episode.id is None else episode.id
        total = float(rows["rewards"].sum(dtype=float)) if "rewards" in rows else np.nan
        returns[key] += total
        ends[episode.end.value] += 1
        unfinished.update([key] * (not episode.is_whole))
        seeded.update([key] * ("seed" in rows and rows["seed"][0] is not None))
        agent = rows["agent_id"][0] if "agent_id" in rows else "{} {}".format(*who).removesuffix(" None")
        for tally in (tallies["policies", episode.policy], tallies["agents", str(agent)]):
            tally.steps, tally.episodes = tally.steps + rows.count, tally.episodes + 1
            tally.reward_sum = None if tally.reward_sum is None else finite(tally.reward_sum + total)
    finished = [value for key, value in returns.items() if key not in unfinished]
    sound = bool(finished) and finite(sum(finished)) is not None
    figures = {"min": min(finished), "mean": statistics.fmean(finished), "max": max(finished)} if sound else None
    about = fit_to_store(load_about(reader.files))
    return {
        "schema": SCHEMA,
        "steps": seen.steps,
        "episodes": len(returns),
        "reward_sum": finite(sum(returns.values())),
        "skipped_lines": reader.skipped_lines,
        "skipped_columns": reader.skipped_columns,
        "files": len(reader.files),
        "lines": seen.lines,
        "unfinished_episodes": len(unfinished),
        "seeded_episodes": len(seeded),
        "ends": dict(ends),
        "returns": figures or {"missing": "a reward is absent or not finite" if finished else "no episode has an end"},
        **{
            kind: {
                name: asdict(tally)
                for (of, name), tally in sorted(tallies.items())
                if of == kind and seen.is_multi_agent
            }
            for kind in ("policies", "agents")
        },
        "columns": dict(sorted(seen.columns.items())),
        "problems": list(map(asdict, reader.problems)),
        "about": {name: about[name] for name in ("target", "kwargs", "policies", "stack") if name in about},
    }

"""A data set as the reference: plays its actions again in a stack, and judges the result as `compare` does."""

import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from envaudit.audit.cases import CannotJudge, require_judgeable
from envaudit.compare.drift import Drift, measure_drift
from envaudit.compare.options import CompareOptions
from envaudit.compare.playing import nudged
from envaudit.compare.reference import Reference, compare_with
from envaudit.compare.results import Behaviour, Change, Comparison, Pairing, comparison_meta
from envaudit.compare.rounding.plays import ComparedPlay, ProfiledPlay
from envaudit.compare.rounding.settling import MANY_SEEDS
from envaudit.compare.rounding.tables import Table
from envaudit.core.errors import DataError, UsageError
from envaudit.core.text import counted, now
from envaudit.offline.batches.batch import Batch, SampleBatch, mapped, pick, size_of
from envaudit.offline.batches.episodes import End, group_episodes, is_single_agent
from envaudit.offline.batches.reader import JsonReader
from envaudit.offline.batches.recording import batch_of
from envaudit.offline.folder import load_about
from envaudit.offline.options import DataOptions
from envaudit.runs.plan import one_subject
from envaudit.runs.playing import PlayRunner
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session
from envaudit.runs.settings import Settings
from envaudit.trajectory.encoding import action_encoder
from envaudit.trajectory.numbers import scale_of
from envaudit.trajectory.play import Play, Side
from envaudit.trajectory.record import FIELDS, Outcome, OutcomeEncoder, Trajectory
from envaudit.worker.apis import api_named

_CONFIRMED = 3
"""The first episodes that differ are played in other interpreters too, to see that the target replays at all."""
_CHUNK_EPISODES, _CHUNK_BYTES, _KEPT_BYTES = 64, 32 << 20, 64 << 20
MOST_DIFFERING = 30
"""So many episodes that differ settle the verdict, if it is a change."""

Agents = dict[Any, SampleBatch]
"""One episode's rows, by agent. A lone agent is None."""


@dataclass(frozen=True)
class Logged:
    """One episode of a data set, on its way back to a trajectory."""

    agents: Agents
    is_finished: bool
    has_gaps: bool = False

    @property
    def obstacle(self) -> str | None:
        """Why it cannot be replayed."""
        for agent, rows in self.agents.items():
            if "seed" not in rows or not isinstance(rows["seed"][0], int | np.integer):
                return "it has no seed to replay from"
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
        options = some["reset_options"][0] if "reset_options" in some else None
        play = Play(int(some["seed"][0]), count, tuple(map(encode, actions)), closes=True, rests=True)
        return play if options is None else replace(play, options=encode(options))


def logged_episodes(batches: Iterable[Batch]) -> Iterator[Logged]:
    for is_single, lines in groupby(batches, is_single_agent):
        for parts in group_episodes(lines):
            agents: Agents = {}
            for number, part in enumerate(parts):
                name = part.batch["agent_id"][:1].tolist()[0] if "agent_id" in part.batch else number
                agents[None if is_single else name] = part.batch
            yield Logged(agents, all(part.end is not End.OPEN for part in parts), any(part.has_gaps for part in parts))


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


def with_recorded_target(options: DataOptions, about: dict[str, Any]) -> DataOptions:
    """What the user does not name is taken from the data set's note."""
    if not (targets := options.targets or tuple(filter(None, [about.get("target")]))):
        raise UsageError("the data does not name its environment; give the target after it")
    if about.get("wrappers") and not options.targets:
        raise UsageError(f"the data was made with {', '.join(about['wrappers'])}; give a factory that adds those")
    kwargs = options.kwargs or ((about.get("kwargs") or {},) if targets == (about.get("target"),) else ())
    return replace(options, targets=targets, kwargs=kwargs, imports=options.imports or tuple(about.get("imports", ())))


def replay(options: DataOptions, name: str, reader: JsonReader, folder: Path | None, progress: Progress) -> Comparison:
    about, left_out = load_about(reader.files), Counter[str]()
    episodes = itertools.islice(_replayable(logged_episodes(reader), left_out), options.episodes)
    if (first := next(episodes, None)) is None:
        raise DataError(f"no episode of {name} can be replayed: {left_out.most_common(1)[0][0]}")
    if about.get("is_lossy") and not options.ignore:
        raise UsageError(f"the images of {name} were stored as JPEG, and cannot match; leave them out with --ignore")
    options = with_recorded_target(options, about)
    with Session(options, progress.say) as session:
        subject, listing = one_subject(session)
        runner = PlayRunner[Settings](session, replace(subject, keeps_all=True), spans_versions=True)
        behaviour = compare_with(_DataReference(runner, about, itertools.chain([first], episodes)))
    notes = [f"{counted(count, 'episode')} left out, as {reason}" for reason, count in left_out.items()]
    if reader.skipped_lines:
        notes.append(f"{counted(reader.skipped_lines, 'line')} could not be read")
    if "declared" not in about:
        notes.append("`collect` did not make the data, so infos and a last step's truncation are not compared")
    new, target = listing.describe(), subject.target
    old = {**about.get("stack", {**new, "runtime": None}), "name": name}
    terms = CompareOptions(phases=("replay",), ignore=options.ignore, tolerance=options.tolerance)
    meta = {**comparison_meta(terms, old, new, source="data"), "finished": now()}
    row = Pairing(target.id, target.id, target.id, replace(behaviour, notes=(*behaviour.notes, *notes)), target.kwargs)
    return Comparison(folder, meta, (row,))


def _replayable(episodes: Iterable[Logged], left_out: Counter[str]) -> Iterator[Logged]:
    for episode in episodes:
        if obstacle := episode.obstacle:
            left_out[obstacle] += 1
        else:
            yield episode


def _chunks(episodes: Iterable[Logged]) -> Iterator[list[Logged]]:
    """The episodes of one job each. The first is alone, as it often settles the verdict."""
    chunk: list[Logged] = []
    size_bytes, most = 0, 1
    for episode in episodes:
        if chunk and (len(chunk) == most or size_bytes + episode.size_bytes > _CHUNK_BYTES):
            yield chunk
            chunk, size_bytes, most = [], 0, min(4 * most, _CHUNK_EPISODES)
        chunk.append(episode)
        size_bytes += episode.size_bytes
    if chunk:
        yield chunk


class _DataReference(Reference):
    def __init__(self, runner: PlayRunner[Settings], about: dict[str, Any], episodes: Iterator[Logged]) -> None:
        super().__init__(runner, about.get("declared", {}))
        self._episodes = episodes
        self._is_exact = "declared" in about
        self._has_scale = False
        self._differing = 0
        self._room_bytes = _KEPT_BYTES
        """For `plays`, which are the first episodes that differ."""

    def replay(self) -> Behaviour | None:
        api = self.new_declared["api"]
        adapter = api_named(api)
        for chunk in _chunks(self._episodes):
            if adapter.is_batch or (None in chunk[0].agents) == adapter.has_agents:
                raise UsageError(f"the data's agents do not fit a target with the {api} API")
            plays = [replace(episode.play(api), instance=number) for number, episode in enumerate(chunk)]
            rollout = self.runner.play("replay data", 1, plays)
            require_judgeable(rollout.failure)
            for number, episode in enumerate(chunk[: max(1, len(rollout.trajectories))]):
                if (settled := self._add(episode, Side(rollout, number))) is not None:
                    return settled
            if rollout.failure is not None:
                return replace(self.judged(self.drifts), verdict=Change.BROKEN, detail=rollout.failure.message)
            if self._differing >= MOST_DIFFERING and self.judged(self.drifts).verdict is Change.CHANGED:
                break
        if not any(drift.steps for drift in self.drifts):
            raise CannotJudge("its episodes are cut too short for any step to be compared")
        return None

    def profiled(self) -> tuple[list[ProfiledPlay], int]:
        span = int(statistics.median(play.drift.steps for play in self.plays))
        return [play.profiled(span) for play in self.plays], span

    def _add(self, episode: Logged, side: Side) -> Behaviour | None:
        """Returns a verdict only if this episode settles it."""
        trajectory, failure = side.trajectory, side.rollout.failure
        try:
            drift = self._drift(episode, side)
        except DataError as error:
            if trajectory.steps and (episode.is_finished or None in episode.agents):
                return Behaviour(Change.CHANGED, f"what it returns no longer fits: {error}", seed=trajectory.seed)
            drift = Drift(trajectory.seed, 0)  # it failed, or was cut, before any agent had an outcome
        self.drifts.append(drift)
        self._differing += bool(drift.calls)
        if failure is None or trajectory.complete:
            return None
        # Once the two have parted, the stored actions need not fit any more.
        if (behaviour := self.judged(self.drifts)).verdict is Change.CHANGED:
            return behaviour
        seed, step = trajectory.seed, len(trajectory.actions)
        return replace(behaviour, verdict=Change.BROKEN, detail=failure.message, seed=seed, step=step, field=None)

    def _drift(self, episode: Logged, side: Side) -> Drift:
        """Of what replays. An episode that differs is kept for the tests of rounding, while there is room."""
        play = self._compared(episode, side)
        is_suspect = play.drift.calls and self._differing < _CONFIRMED and side.trajectory.complete
        if is_suspect and (remainder := self.leave_out_unsteady([side], is_known_to_replay=False)) is not None:
            self.runner = replace(self.runner, remainder=remainder)
            play = self._compared(episode, side)
        if not play.drift.calls:
            return play.drift
        is_first_grown = play.drift.has_grown and not any(kept.drift.has_grown for kept in self.plays)
        has_room = len(self.plays) < len(MANY_SEEDS) and episode.size_bytes < self._room_bytes
        if is_first_grown or has_room:
            self.plays.append(play)
            self._room_bytes -= episode.size_bytes
        return play.drift

    def _compared(self, episode: Logged, side: Side) -> ComparedPlay:
        play = side.play

        def beside_logged(trajectory: Trajectory) -> tuple[Trajectory, Trajectory]:
            (replayed,) = logged_episodes([batch_of(trajectory, self.new_declared["api"], 0)])
            return paired(episode, replayed, play, self._is_exact)

        def control(nudge: int) -> Table:
            try:
                _, disturbed = beside_logged(nudged(self.runner, play, nudge, self.scale))
            except DataError:  # it failed at once
                return {}
            return self.table(disturbed)

        old, new = beside_logged(side.trajectory)
        if not self._has_scale:
            self.scale, self._has_scale = scale_of([old]), True
        drift = measure_drift(old, new, self.scale, self.runner.leniency)
        return ComparedPlay(drift, lambda: (self.table(old), self.table(new)), control)

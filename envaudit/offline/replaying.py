"""Plays a data set's actions again in a stack, and judges the result as `compare` does."""

import itertools
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from envaudit.compare.drift import Drift, measure_drift
from envaudit.compare.failures import Unsteadiness, of_probes
from envaudit.compare.judging import judge
from envaudit.compare.options import CompareOptions
from envaudit.compare.playing import FURTHER_HASH_SEEDS, SideRunner, Unjudged, nudged, repeats, require_judgeable
from envaudit.compare.results import Behaviour, Change, Comparison, Pairing, comparison_meta
from envaudit.compare.rounding.settling import MANY_SEEDS, Settler, Witness, in_small_values, needs_settling
from envaudit.compare.rounding.tables import Table, table_of
from envaudit.core.errors import DataError, UsageError
from envaudit.core.text import counted, now
from envaudit.offline.batches.reader import JsonReader
from envaudit.offline.batches.recording import batch_of
from envaudit.offline.folder import load_about
from envaudit.offline.logged import Logged, logged_episodes, paired
from envaudit.offline.options import DataOptions
from envaudit.runs.plan import one_subject
from envaudit.runs.playing import PlayRunner
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session
from envaudit.trajectory.numbers import Scale, scale_of
from envaudit.trajectory.play import Play
from envaudit.trajectory.record import Trajectory
from envaudit.trajectory.rollout import Side
from envaudit.trajectory.steadiness import WHOLE, survey
from envaudit.worker.apis import api_named
from envaudit.worker.jobs.probe import ProbeJob

_CONFIRMED = 3
"""The first episodes that differ are played in other interpreters too, to see that the target replays at all."""
_CHUNK_EPISODES, _CHUNK_BYTES, _WITNESS_BYTES = 64, 32 << 20, 64 << 20
MOST_DIFFERING = 30
"""So many episodes that differ settle the verdict, if it is a change."""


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
    with closing(Session(options, progress.say)) as session:
        subject, listing = one_subject(session)
        replayer = _Replayer(PlayRunner(session, replace(subject, keeps_all=True), spans_versions=True), about)
        try:
            behaviour = replayer.run(itertools.chain([first], episodes))
        except Unjudged as error:
            behaviour = Behaviour(Change.INCONCLUSIVE, str(error), unjudged=True)
    notes = [f"{counted(count, 'episode')} left out, as {reason}" for reason, count in left_out.items()]
    notes += [f"{counted(reader.skipped_lines, 'line')} could not be read"] * bool(reader.skipped_lines)
    notes += ["`collect` did not make the data, so infos and a last step's truncation are not compared"] * (
        "declared" not in about
    )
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


class _Replayer:
    def __init__(self, runner: SideRunner, about: dict[str, Any]) -> None:
        self._runner, self._about = runner, about
        self._drifts: list[Drift] = []
        self._scale: Scale | None = None
        self._unsteadiness = Unsteadiness()
        self._differing = 0
        self._witnesses: list[Witness] = []
        """The first episodes that differ, for as long as they fit."""
        self._room_bytes = _WITNESS_BYTES

    def run(self, episodes: Iterator[Logged]) -> Behaviour:
        probe = self._runner.session.run(self._runner.subject, ProbeJob(), 1)
        if (settled := of_probes(None, probe.failure)) is not None:
            return settled
        self._declared = probe.facts.declared
        return self._unsteadiness.applied_to(self._replay(episodes))

    def _replay(self, episodes: Iterator[Logged]) -> Behaviour:
        for chunk in _chunks(episodes):
            adapter = api_named(self._declared["api"])
            if adapter.is_batch or (None in chunk[0].agents) == adapter.has_agents:
                raise UsageError(f"the data's agents do not fit a target with the {self._declared['api']} API")
            plays = [replace(episode.play(self._declared["api"]), instance=n) for n, episode in enumerate(chunk)]
            rollout = self._runner.play("replay data", 1, plays)
            require_judgeable(rollout.failure)
            for number, episode in enumerate(chunk[: max(1, len(rollout.trajectories))]):
                if (settled := self._hold_against(episode, Side(rollout, number))) is not None:
                    return settled
            if rollout.failure is not None:
                return replace(self._judged(), verdict=Change.BROKEN, detail=rollout.failure.message)
            if self._differing >= MOST_DIFFERING and self._judged().verdict is Change.CHANGED:
                break
        if not any(drift.steps for drift in self._drifts):
            raise Unjudged("its episodes are cut too short for any step to be compared")
        behaviour = self._judged()
        if self._scale is not None:
            behaviour = in_small_values(behaviour, self._witnesses, self._scale)
        return self._settled(behaviour) if needs_settling(behaviour, self._drifts) else behaviour

    def _judged(self) -> Behaviour:
        return judge(self._drifts, self._about.get("declared", {}), self._declared, self._runner.leniency)

    def _settled(self, behaviour: Behaviour) -> Behaviour:
        assert self._scale is not None
        settler = Settler(behaviour, self._witnesses, self._scale)
        if changed := settler.against_controls() or settler.by_strays():
            return changed
        span = int(statistics.median(witness.drift.steps for witness in self._witnesses))
        return settler.by_leaning([witness.sample(span) for witness in self._witnesses], span) or settler.unchanged()

    def _paired(self, episode: Logged, trajectory: Trajectory, play: Play) -> tuple[Trajectory, Trajectory]:
        (replayed,) = logged_episodes([batch_of(trajectory, self._declared["api"], 0)])
        return paired(episode, replayed, play, "declared" in self._about)

    def _drift(self, episode: Logged, side: Side) -> tuple[Drift, Witness]:
        def tables() -> tuple[Table, Table]:
            return table_of(old, self._runner.leniency), table_of(new, self._runner.leniency)

        def control(nudge: int) -> Table:
            try:
                _, disturbed = self._paired(episode, nudged(self._runner, play, nudge, scale), play)
            except DataError:  # it failed at once
                return {}
            return table_of(disturbed, self._runner.leniency)

        play = side.play
        old, new = self._paired(episode, side.trajectory, play)
        scale = self._scale = self._scale or scale_of([old])
        drift = measure_drift(old, new, scale, self._runner.leniency)
        return drift, Witness(drift, tables, control)

    def _keep(self, episode: Logged, witness: Witness) -> None:
        is_first_grown = witness.drift.has_grown and not any(known.drift.has_grown for known in self._witnesses)
        if is_first_grown or (len(self._witnesses) < len(MANY_SEEDS) and episode.size_bytes < self._room_bytes):
            self._witnesses.append(witness)
            self._room_bytes -= episode.size_bytes

    def _leaves_out_more(self, side: Side) -> bool:
        """Plays it in other interpreters. What differs there was not logged by any code that could repeat it."""
        known, pairs = self._runner.remainder, repeats(self._runner, side, FURTHER_HASH_SEEDS)
        surveyed = survey(pairs, replace(self._runner, remainder=WHOLE).leniency, known)
        if surveyed.found:
            remainder = surveyed.remainder if surveyed.remainder and surveyed.remainder.steps is None else None
            has_begun = remainder is None or not remainder.lacks_only_info
            self._unsteadiness = Unsteadiness(remainder, None, surveyed.found[0].describe(), has_begun)
            self._runner = replace(self._runner, remainder=remainder or known)
        return bool(surveyed.found)

    def _hold_against(self, episode: Logged, side: Side) -> Behaviour | None:
        """Returns a verdict only if this episode settles it."""
        trajectory, failure = side.trajectory, side.rollout.failure
        try:
            drift, witness = self._drift(episode, side)
            if drift.calls and self._differing < _CONFIRMED and trajectory.complete and self._leaves_out_more(side):
                if self._unsteadiness.remainder is None:
                    return self._unsteadiness.behaviour()
                drift, witness = self._drift(episode, side)
            if drift.calls:
                self._keep(episode, witness)
        except DataError as error:
            if trajectory.steps and (episode.is_finished or None in episode.agents):
                return Behaviour(Change.CHANGED, f"what it returns no longer fits: {error}", seed=trajectory.seed)
            drift = Drift(trajectory.seed, 0)  # it failed, or was cut, before any agent had an outcome
        self._drifts.append(drift)
        self._differing += bool(drift.calls)
        if failure is None or trajectory.complete:
            return None
        # Once the two have parted, the stored actions need not fit any more.
        if (behaviour := self._judged()).verdict is Change.CHANGED:
            return behaviour
        seed, step = trajectory.seed, len(trajectory.actions)
        return replace(behaviour, verdict=Change.BROKEN, detail=failure.message, seed=seed, step=step, field=None)

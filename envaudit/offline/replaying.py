"""Plays a data set's actions again in a stack, and judges the result as `compare` does."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from envaudit.batches.reader import JsonReader
from envaudit.batches.recording import batch_of
from envaudit.compare.behaviour import unsteadiness
from envaudit.compare.drift import Drift, measure_drift
from envaudit.compare.failures import Unjudged, not_replaying, of_probes, require_judgeable
from envaudit.compare.judging import judge
from envaudit.compare.options import CompareOptions
from envaudit.compare.provenance import comparison_meta
from envaudit.core import protocol
from envaudit.core.errors import DataError, UsageError
from envaudit.core.text import counted, now
from envaudit.offline.about import load_about
from envaudit.offline.collecting import job_size
from envaudit.offline.logged import Logged, logged_episodes, paired
from envaudit.offline.options import DataOptions
from envaudit.running.plan import one_subject
from envaudit.running.progress import Progress
from envaudit.running.rolling import BaseRoller
from envaudit.running.session import Session
from envaudit.store.comparison import Behaviour, Change, Comparison, Pairing
from envaudit.trajectory.numbers import Scale, scale_of
from envaudit.trajectory.rollout import Rollout, Side

_CONFIRMED = 3
"""The first episodes that differ are played in other interpreters too, to see that the target replays at all."""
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
        replayer = _Replayer(BaseRoller(session, replace(subject, keeps_all=True)), about)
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


class _Replayer:
    def __init__(self, roller: BaseRoller[DataOptions], about: dict[str, Any]) -> None:
        self._roller, self._about = roller, about
        self._drifts: list[Drift] = []
        self._scale: Scale | None = None
        self._differing = 0

    def run(self, episodes: Iterator[Logged]) -> Behaviour:
        probe = self._roller.session.run(self._roller.subject, "probe", 1)
        if (settled := of_probes(None, probe.failure)) is not None:
            return settled
        self._declared, size = probe.facts["declared"], 1
        while chunk := list(itertools.islice(episodes, size)):
            if (None in chunk[0].agents) != (self._declared["api"] == "gymnasium"):
                raise UsageError(f"the data's agents do not fit a target with the {self._declared['api']} API")
            plays = [replace(each.play(self._declared["api"]), instance=n) for n, each in enumerate(chunk)]
            reply = self._roller.run("rollout", "replay data", 1, plays)
            rollout = Rollout.of(1, plays, reply)
            require_judgeable(rollout.failure)
            for number, episode in enumerate(chunk[: max(1, len(rollout.trajectories))]):
                if (settled := self._hold_against(episode, Side(rollout, number))) is not None:
                    return settled
            if rollout.failure is not None:
                return replace(self._judged(), verdict=Change.BROKEN, detail=rollout.failure.message)
            if self._differing >= MOST_DIFFERING and self._judged().verdict is Change.CHANGED:
                break
            size = job_size(len(chunk), reply.seconds, len(reply.journal))
        if not any(drift.steps for drift in self._drifts):
            raise Unjudged("its episodes are cut too short for any step to be compared")
        return self._judged()

    def _judged(self) -> Behaviour:
        return judge(self._drifts, self._about.get("declared", {}), self._declared, self._roller.leniency)

    def _hold_against(self, episode: Logged, side: Side) -> Behaviour | None:
        """Returns a verdict only if this episode settles it."""
        trajectory, failure = side.trajectory, side.rollout.failure
        try:
            (replayed,) = logged_episodes([batch_of(trajectory, self._declared["api"], 0)])
            old, new = paired(episode, replayed, side.play, "declared" in self._about)
            self._scale = self._scale or scale_of([old])
            drift = measure_drift(old, new, self._scale, self._roller.leniency)
        except DataError as error:
            if trajectory.steps and (episode.is_finished or None in episode.agents):
                return Behaviour(Change.CHANGED, f"what it returns no longer fits: {error}", seed=trajectory.seed)
            drift = Drift(trajectory.seed, 0)  # it failed, or was cut, before any agent had an outcome
        self._drifts.append(drift)
        self._differing += bool(drift.calls)
        if drift.calls and self._differing <= _CONFIRMED and trajectory.complete:
            found = unsteadiness(self._roller, side, protocol.SPOT_HASH_SEEDS[-2:], side.play.steps)
            if found:
                return not_replaying(None, found)
        if failure is None or trajectory.complete:
            return None
        # Once the two have parted, the stored actions need not fit any more.
        if (behaviour := self._judged()).verdict is Change.CHANGED:
            return behaviour
        seed, step = trajectory.seed, len(trajectory.actions)
        return replace(behaviour, verdict=Change.BROKEN, detail=failure.message, seed=seed, step=step, field=None)

"""Takes one sample of each cost over a fixed amount of work, so that two stacks can be given the same."""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Callable, Iterator

from envaudit.core.jobs import Job
from envaudit.trajectory.decoding import decode, node_of
from envaudit.trajectory.play import Play, unpack_plays
from envaudit.worker.apis import Adapter, Returned
from envaudit.worker.jobs.perf import Tally, make_once, play_until, timed
from envaudit.worker.loop import roll_out
from envaudit.worker.making import Workshop
from envaudit.worker.process import processes
from envaudit.worker.process.journal import Journal
from envaudit.worker.yardstick import Yardstick

_WARM_UP_SHARE = 4
"""One call in so many is added ahead of those that count: a forked process pays for each page that it first writes."""
_MEMORY_BATCHES = 2


def run(job: Job, body: bytes, journal: Journal) -> None:
    """The arguments say how many `steps`, `resets` and `makes` to time, or over how much to watch `memory`.

    Each cost is reported with the yardstick's time, or with 1 where that has no bearing.
    """
    work, (play,) = job.arguments, unpack_plays(body)
    if not work.get("memory"):
        processes.stay_on_one_core()
    workshop = Workshop(job, journal, time.perf_counter)
    env, watch = workshop.make(), workshop.watch
    if work.get("memory"):
        journal.report(memory_growth_bytes=[_memory_growth(env, play, work["steps"], work["resets"]), 1])
        return
    if steps := work["steps"]:
        play_until(repeated_calls(env, play.cut(_warm_up(steps))), watch, lambda tally: tally.steps >= _warm_up(steps))
        yardstick = Yardstick()

        def is_enough(tally: Tally) -> bool:
            yardstick.keep_up(tally.seconds)
            return bool(tally.steps >= steps)

        tally = play_until(repeated_calls(env, play), watch, is_enough)
        journal.report(step_seconds=[tally.step_seconds / tally.steps, yardstick.seconds()])
        journal.report(peak_memory_bytes=[processes.peak_bytes(), 1])
    if resets := work["resets"]:
        journal.report(reset_seconds=_mean(lambda seed: timed(watch, env.reset, seed), _warm_up(resets), resets))
    if makes := work["makes"]:
        workshop.close(env)
        if sample := _mean(lambda _: make_once(workshop, journal), makes // _WARM_UP_SHARE, makes, makes // 4):
            journal.report(make_seconds=sample)


def _mean(call: Callable[[int], float | None], warm_up: int, count: int, dropped: int = 0) -> list[float] | None:
    """The seconds of a call, and those of the yardstick meanwhile. Calls that are all alike can spare the slowest."""
    for number in range(warm_up):
        call(number)
    yardstick, total, taken = Yardstick(), 0.0, []
    for number in range(count):
        if (seconds := call(number)) is None:
            return None
        total += seconds
        taken.append(seconds)
        yardstick.keep_up(total)
    return [statistics.fmean(sorted(taken)[: count - dropped]), yardstick.seconds()]


def _warm_up(calls: int) -> int:
    return max(1, calls // _WARM_UP_SHARE)


def repeated_calls(env: Adapter, play: Play) -> Iterator[tuple[bool, Returned]]:
    """The play, over and over. Its actions are read anew each time, as an environment may write to them."""
    while True:
        yield from roll_out(env, play.seed, [decode(node_of(action), revive=True) for action in play.actions or ()])


def _memory_growth(env: Adapter, play: Play, steps: int, resets: int) -> int:
    """The least growth of a batch after the first, in which caches fill. A leak shows in every batch."""
    calls, seeds, sizes = repeated_calls(env, play), itertools.count(), []
    for _ in range(1 + _MEMORY_BATCHES):
        for _ in itertools.islice(calls, steps):
            pass
        for seed in itertools.islice(seeds, resets):
            env.reset(seed)
        calls = repeated_calls(env, play)
        sizes.append(processes.live_bytes())
    return max(0, min(after - before for before, after in zip(sizes, sizes[1:])))

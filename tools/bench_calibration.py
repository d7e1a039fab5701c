"""Measures how often `compare` is wrong about speed on this machine. Run it with nothing else going on.

    python tools/bench_calibration.py [--same 200] [--planted 20] [--out FILE]

Each comparison is what `compare` does for one environment's step, reset and make, with interpreters of its own.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from envaudit.compare.behaviour import examine
from envaudit.compare.costs import COSTS, STEP, TIMES, Terms, Workload, measure
from envaudit.compare.options import CompareOptions
from envaudit.compare.pairing import pair_targets
from envaudit.compare.results import Trend
from envaudit.compare.runner import open_sides
from envaudit.core.codec import to_json
from envaudit.runs.session import Session
from envaudit.stacks.spec import own_interpreter

IDS = ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "Taxi-v4")
NEIGHBOUR = """
import os, random, time, numpy
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
large = numpy.ones(1 << 24)
while True:  # bursts of arithmetic and of memory traffic, and pauses
    work = random.choice([lambda: sum(range(20_000)), lambda: large.copy(), lambda: time.sleep(0.01)])
    end = time.monotonic() + random.uniform(0.02, 0.5)
    while time.monotonic() < end:
        work()
"""


@contextmanager
def neighbour(is_wanted):
    process = subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) if is_wanted else None
    try:
        yield
    finally:
        if process:
            process.kill()
            process.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--same", type=int, default=200)
    parser.add_argument("--planted", type=int, default=20, help="of each size")
    parser.add_argument("--out", type=Path, help="gets a JSON line for each comparison")
    arguments = parser.parse_args()
    plan = [(0, False), (0, True)] * (arguments.same // 2)
    planted = [(0.10, False), (0.25, False)] * arguments.planted
    for number, case in enumerate(planted):  # spread among the others, so that a bad minute hits all kinds
        plan.insert(number * (len(plan) + len(planted) - number) // len(planted), case)
    folder = os.path.dirname(os.path.abspath(__file__))
    options = CompareOptions(("slowed:make",), path=(folder,), kwargs=tuple({"id": name} for name in IDS))
    terms, counts = Terms.of(options.least_effect, 1, len(COSTS), options.budget), {}
    with Session(options, print) as session:
        pairs = pair_targets(session, *open_sides(session, [own_interpreter()] * 2))
        plays = [examine(session, pair.old, pair.new).play for pair in pairs]
        turns = {case: itertools.cycle(zip(pairs, plays, strict=True)) for case in set(plan)}
        for copy, (share, is_noisy) in enumerate(plan, 1):
            pair, play = next(turns[share, is_noisy])
            slowed = replace(pair.new.target, kwargs={**pair.new.target.kwargs, "share": share})
            sides = (replace(pair.old, copy=copy), replace(pair.new, copy=copy, target=slowed))
            started = time.monotonic()
            with neighbour(is_noisy):
                costs = measure(session, *(Workload(side, play) for side in sides), TIMES, terms)
            single = costs[STEP].new.samples[0] / costs[STEP].old.samples[0]
            counts.setdefault((share, is_noisy), Counter()).update(
                {
                    "comparisons": 1,
                    "any cost flagged": any(cost.verdict.is_change for cost in costs.values()),
                    "step slower": costs[STEP].verdict is Trend.SLOWER,
                    "step same": costs[STEP].verdict is Trend.SAME,
                    "any cost inconclusive": any(cost.verdict is Trend.INCONCLUSIVE for cost in costs.values()),
                    "single run 10% slower": single > 1.1,
                    "single run 10% either way": not 1 / 1.1 <= single <= 1.1,
                    "seconds": round(time.monotonic() - started),
                }
            )
            if arguments.out:
                row = {"share": share, "noisy": is_noisy, **slowed.kwargs, **{n: to_json(c) for n, c in costs.items()}}
                with arguments.out.open("a") as file:
                    print(json.dumps(row), file=file)
    for (share, is_noisy), count in sorted(counts.items()):
        print(f"planted {share:.0%}, {'noisy' if is_noisy else 'quiet'}:", dict(count))


if __name__ == "__main__":
    main()

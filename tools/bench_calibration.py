"""Measures how often `compare` is right about speed, on real environments with planted slowdowns.

    python tools/bench_calibration.py sizes  # first, on a quiet machine: how much to plant in each environment
    python tools/bench_calibration.py CASE...  # then, under whatever load you like

Each case is one run of what `compare` does for steps, resets and makes, with the default options and nothing reused.
"""

import argparse
import json
import os
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from envaudit.compare.costs.measuring import COSTS, Terms, count_both, measure
from envaudit.compare.costs.words import describe_cost
from envaudit.compare.options import CompareOptions
from envaudit.compare.pairing import pair_targets
from envaudit.compare.results import Trend
from envaudit.compare.runner import open_sides
from envaudit.core.measurement import RESET, STEP
from envaudit.core.threads import side_by_side
from envaudit.runs.costs.counting import count
from envaudit.runs.costs.timing import FIRST_PARENTS, CostSampler, own_workload
from envaudit.runs.session import Session
from envaudit.stacks.spec import parse_stack

IDS = [
    "CartPole-v1",
    "Pendulum-v1",
    "Acrobot-v1",
    "MountainCar-v0",
    "Taxi-v4",
    "FrozenLake-v1",
    "Blackjack-v1",
    "CliffWalking-v1",
    "MiniGrid-Empty-8x8-v0",
    "MiniGrid-DoorKey-8x8-v0",
    "MiniGrid-FourRooms-v0",
    "BabyAI-GoToLocal-v0",
    "LunarLander-v3",
    "LunarLanderContinuous-v3",
    "BipedalWalker-v3",
    "HalfCheetah-v5",
    "Hopper-v5",
    "Ant-v5",
    "Reacher-v5",
    "Humanoid-v5",
]
CASES = ("same", "work-8", "work-3", "sleep", "misses", "uncounted-25")
SIZES = Path("results", "calibration-sizes.json")
SAME_COSTS = 200
PROBE_UNITS, PROBE_READS = 20, 300


def planted(case, size, unit):
    """The arguments of OLD and of NEW. Work is a share of the instructions, or of the time if uncounted."""
    if case.startswith("work"):
        share = int(case.partition("-")[2]) / 100 / unit["instructions"]
        return {}, {"step_work": share * size["step_instructions"], "reset_work": share * size["reset_instructions"]}
    if case == "uncounted-25":
        return {}, {"step_work": 0.25 * size[STEP] / unit["seconds"]}
    if case == "sleep":
        return {}, {"sleep": size[STEP]}
    if case == "misses":  # both sides read as much, and NEW from beyond the caches
        reads = {"reads": round(size[STEP] / (unit["miss"] - 2 * unit["hit"]))}
        return reads, {**reads, "misses": True}
    return {}, {}


def given(workload, more):
    target = workload.subject.target
    return replace(
        workload, subject=replace(workload.subject, target=replace(target, kwargs={**target.kwargs, **more}))
    )


def opened(session):
    """For each environment, the same workload in two stacks."""
    spec = replace(parse_stack("core"), added=("minigrid",))
    pairs = pair_targets(session, *open_sides(session, [spec, spec]))
    olds = side_by_side([partial(own_workload, session, pair.old) for pair in pairs])
    return [(old, replace(old, subject=pair.new)) for old, pair in zip(olds, pairs, strict=True)]


def session_of(**more):
    folder, sweep = os.path.dirname(os.path.abspath(__file__)), tuple({"id": name} for name in IDS)
    options = CompareOptions(("slowed:make",), path=(folder,), kwargs=sweep, runtime="venv", fresh=True, **more)
    return Session(options, print)


def write_sizes():
    os.environ["SLOWED_READS"] = "1"
    with session_of() as session:
        workloads = [old for old, _ in opened(session)]
        probes = ({"step_work": PROBE_UNITS}, {"reads": PROBE_READS}, {"reads": PROBE_READS, "misses": True})
        workloads += [given(workloads[0], probe) for probe in probes]
        sizes = []
        counted = side_by_side([partial(count, session, workload) for workload in workloads])
        for workload, counts in zip(workloads, counted, strict=True):
            sampler = CostSampler(session, [workload], FIRST_PARENTS)
            sampler.add_rounds([STEP], 12)
            found = {**sampler.measurements(0), **counts.measurements()}
            sizes.append({name: measurement.value for name, measurement in found.items()})
    plain, (worked, hit, missed) = sizes[0], sizes[len(IDS) :]
    unit = {
        "instructions": (worked["step_instructions"] - plain["step_instructions"]) / PROBE_UNITS,
        "seconds": (worked[STEP] - plain[STEP]) / PROBE_UNITS,
        "hit": (hit[STEP] - plain[STEP]) / PROBE_READS,
        "miss": (missed[STEP] - plain[STEP]) / PROBE_READS,
    }
    SIZES.parent.mkdir(exist_ok=True)
    SIZES.write_text(json.dumps({"unit": unit, **dict(zip(IDS, sizes, strict=False))}, indent=1))


def run_case(case):
    sizes, started, tally = json.loads(SIZES.read_text()), time.monotonic(), Counter()
    slowed = {"same": (), "work-8": (STEP, RESET), "work-3": (STEP, RESET)}.get(case, (STEP,))
    least_percent = 2 if case == "work-3" else 5
    os.environ["SLOWED_READS"] = "1" if case == "misses" else ""
    left = -(-SAME_COSTS // 3) if case == "same" else len(IDS)
    while left > 0:  # each run has interpreters of its own
        with session_of(counter="none" if case == "uncounted-25" else "auto") as session:
            terms = Terms.of(least_percent, len(IDS), len(COSTS), session.options.budget)
            chosen = list(zip(IDS, opened(session), strict=True))[-left:]
            pairs = [list(map(given, sides, planted(case, sizes[name], sizes["unit"]))) for name, sides in chosen]
            counted = side_by_side([partial(count_both, session, *sides, terms.least_effect) for sides in pairs], 3)
            for (name, _), sides, found in zip(chosen, pairs, counted, strict=True):
                for key, cost in measure(session, *sides, found, terms).items():
                    print(f"{case} {name} {describe_cost(key, cost, least_percent)}", flush=True)
                    tally.update(outcomes(key, cost, key in slowed))
        left -= len(IDS)
    print(f"{case}, in {time.monotonic() - started:.0f} s: {dict(tally)}", flush=True)


def outcomes(name, cost, is_planted):
    if is_planted:
        return {f"planted in {name}": 1, f"found in {name}": int(cost.verdict is Trend.SLOWER)}
    found = {"false alarms": cost.verdict.is_change, "open": cost.is_open, "could not judge": cost.unjudged}
    return {"unchanged": 1, **{word: int(holds) for word, holds in found.items()}}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=("sizes", "all", *CASES))
    for case in parser.parse_args().cases:
        if case == "sizes":
            write_sizes()
        else:
            for chosen in CASES if case == "all" else [case]:
                run_case(chosen)


if __name__ == "__main__":
    main()

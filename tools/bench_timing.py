"""Compares the perf phase's steps a second with a bare loop timed beside it, on the same core.

    python tools/bench_timing.py [--stack STACK] [ID...]

A shared machine's speed can halve for seconds at a time, so the two alternate and each round gives one ratio.
"""

import argparse
import statistics
import subprocess

from envaudit.audit.options import Options
from envaudit.core.measurement import STEP
from envaudit.runs.costs.timing import FIRST_PARENTS, CostSampler, own_workload
from envaudit.runs.plan import make_plan, warmed
from envaudit.runs.session import Session

IDS = ["CartPole-v1", "MountainCarContinuous-v0", "Taxi-v4", "LunarLander-v3", "Ant-v5", "HumanoidStandup-v5"]
BARE_LOOP = """
import importlib, os, sys, time, gymnasium
os.sched_setaffinity(0, {int(sys.argv[2])})
for name in sys.argv[3:]:
    importlib.import_module(name)
env = gymnasium.make(sys.argv[1], disable_env_checker=True)
env.reset(seed=0)
def speed(steps):
    actions = [env.action_space.sample() for _ in range(steps)]
    started = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            started -= time.perf_counter()
            env.reset()
            started += time.perf_counter()
    return steps / (time.perf_counter() - started)
steps = max(1000, int(speed(300) / 10))
for _ in sys.stdin:
    print("speed", speed(steps), flush=True)
"""


def bare_speed(process):
    process.stdin.write("\n")
    process.stdin.flush()
    return next(float(line.split()[1]) for line in process.stdout if line.startswith("speed "))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=IDS)
    parser.add_argument("--stack", default="core")
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    with Session(Options(tuple(arguments.ids), (arguments.stack,), runtime="venv"), print) as session:
        for subject in warmed(session, make_plan(session).subjects):
            command = [
                subject.stack.python,
                "-W",
                "ignore",
                "-c",
                BARE_LOOP,
                subject.target.id,
                str(session.core),
                *subject.target.imports,
            ]
            sampler, pairs = CostSampler(session, [own_workload(session, subject)], FIRST_PARENTS), []
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as bare:
                for _ in range(arguments.rounds):
                    sampler.add_rounds([STEP], 1)
                    pairs.append((bare_speed(bare), 1 / sampler.samples[0][STEP][-1].value))
            low, median, high = statistics.quantiles([ours / theirs for theirs, ours in pairs], n=4)
            print(f"{subject.target.id:28} ours / bare loop {median:.3f} (quartiles {low:.3f} to {high:.3f})")


if __name__ == "__main__":
    main()

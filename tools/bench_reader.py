"""One pass over the same JSON lines with our reader and with Ray's, and the memory of `data info` on a gigabyte."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from envaudit.offline import JsonWriter, SampleBatch
from envaudit.stacks.spec import parse_stack
from envaudit.stacks.venv import build_venv

TIMED = """import sys, time
{}
times = []
for _ in range(3):
    started = time.perf_counter()
    rows = sum(batch.count for batch in {})
    times.append(time.perf_counter() - started)
print(rows, min(times))
"""
OURS = TIMED.format("from envaudit.offline import JsonReader", "JsonReader(sys.argv[1])")
RAYS = TIMED.format("from ray.rllib.offline import JsonReader", "JsonReader(sys.argv[1]).read_all_files()")


def write(folder, width, size_bytes):
    """Episodes of 200 steps, with the columns that RLlib logs and its packed observations."""
    rng, number = np.random.default_rng(0), 0
    with JsonWriter(folder) as writer:
        while sum(file.stat().st_size for file in writer.files) < size_bytes:
            columns = {name: rng.random((200, width), np.float32) for name in ("obs", "new_obs")}
            columns.update({name: rng.random(200, np.float32) for name in ("rewards", "action_prob", "advantages")})
            columns.update(actions=rng.integers(2, size=200), t=np.arange(200), eps_id=[number := number + 1] * 200)
            writer.write(SampleBatch({**columns, "terminateds": np.arange(200) == 199, "infos": [{}] * 200}))


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write(folder, 100, 1 << 30)
        subprocess.run(
            [sys.executable, "-m", "envaudit", "data", "info", folder], check=True, stdout=subprocess.DEVNULL
        )
        print(f"1 GB: peak {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MB")
    ray = build_venv(parse_stack("ray[rllib]==2.61.0"), print)
    for width in (4, 100):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), width, 50 << 20)
            variables = {**os.environ, "RAY_USAGE_STATS_ENABLED": "0"}
            (rows, ours), (their_rows, theirs) = (
                map(float, subprocess.check_output([python, "-c", code, folder], env=variables).split()[-2:])
                for python, code in ((sys.executable, OURS), (ray, RAYS))
            )
            assert rows == their_rows
            print(f"observations of {width}: {ours:.2f} s, Ray {theirs:.2f} s, {theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    main()

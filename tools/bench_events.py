"""Reads a million scalars with our reader and with TensorBoard's unsampled one, each in a process of its own."""

import argparse
import random
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event

from envaudit.training.events import masked

READERS = {
    "envaudit": (
        "from envaudit.training.logs import read_logs, require_reader; require_reader()",
        "count = sum(len(series.values) for log in read_logs([folder]) for series in log.series.values())",
    ),
    "EventAccumulator": (
        "from tensorboard.backend.event_processing.event_accumulator import EventAccumulator",
        "log = EventAccumulator(folder, {'scalars': 0}).Reload()\n"
        "count = sum(len(log.Scalars(tag)) for tag in log.Tags()['scalars'])",
    ),
}
TIMED = """import resource, sys, time
{}
folder, started = sys.argv[1], time.perf_counter()
{}
print(count, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def write_log(path, count):
    rng = random.Random(0)
    with path.open("wb") as file:
        for number in range(count):
            value = {"tag": f"train/scalar_{number % 4}", "simple_value": rng.random()}
            payload = Event(wall_time=1e9 + number, step=number // 4, summary={"value": [value]}).SerializeToString()
            length = struct.pack("<Q", len(payload))
            file.write(length + struct.pack("<I", masked(length)) + payload + struct.pack("<I", masked(payload)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scalars", type=int, default=1_000_000)
    scalars, times = parser.parse_args().scalars, []
    with tempfile.TemporaryDirectory() as folder:
        write_log(Path(folder, "events.out.tfevents.1"), scalars)
        for name, code in READERS.items():
            output = subprocess.check_output([sys.executable, "-c", TIMED.format(*code), folder])
            count, seconds, megabytes = map(float, output.split())
            assert count == scalars
            times.append(seconds)
            print(f"{name}: {seconds:.2f} s, peak {megabytes:.0f} MB")
    print(f"{times[1] / times[0]:.1f} times as fast")


if __name__ == "__main__":
    main()

"""Time for each target, and the peak memory of the host process, with 300 generated targets and with 3,000."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGETS = """
import gymnasium as gym
class Walk(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(100), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {{}}
    def step(self, action):
        self.place += 1 + int(action)
        return self.place, float(action), self.place > 50, False, {{}}
for number in range({count}):
    gym.register(f"Walk{{number}}-v0", "generated:Walk")
"""
HOST = """
import atexit, resource
from envaudit.cli.main import main
atexit.register(lambda: open("peak", "w").write(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)))
main()
"""


def measure(count: int, phases: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "generated.py").write_text(TARGETS.format(count=count))
        command = [sys.executable, "-c", HOST, "audit", "Walk*", "--import", "generated", "--phases", phases]
        started = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds, megabytes = (time.perf_counter() - started) / count, int(Path(folder, "peak").read_text()) / 1024
    print(f"{count:5} targets: {seconds * 1000:.1f} ms each, {megabytes:.1f} MB", flush=True)
    return seconds, megabytes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phases", default="probe", help="The cheapest shows the host's own costs best.")
    few, many = (measure(count, parser.parse_args().phases) for count in (300, 3000))
    print(f"Ratios: time {many[0] / few[0]:.2f}, memory {many[1] / few[1]:.2f}")

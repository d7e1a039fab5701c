"""Times the tiling of 64 Atari-sized frames on one core, and weighs the recorder over a short and a long recording.

python tools/bench_recorder.py [--baseline FILE]

The baseline is a program with `_prep_tiles` and `_composite_grid`. It needs torch in this interpreter.
"""

import argparse
import importlib.util
import os
import resource
import runpy
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

from envaudit.recorder import GridRecorder, Tiler, fit_layout
from envaudit.recorder.library.painting import Labels

SIZES = [(250, 160)] * 4 + [(214, 160), (220, 160), (230, 160)] + [(210, 160)] * 57


def time_tiling(baseline):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    frames = np.random.default_rng(0).integers(256, size=(64, 250, 160, 3), dtype=np.uint8)
    layout = fit_layout(64, aspect=160 / 210)

    def ours(batch):
        tiler, labels = Tiler(layout), Labels(layout, ["Game"] * 64)
        return lambda: labels.draw(tiler.tile(batch, SIZES), ["0"] * 64)

    ways = {"numpy": ours(frames)}
    if importlib.util.find_spec("torch"):
        import torch

        torch.set_num_threads(1)
        tensor = torch.from_numpy(frames)
        ways["torch"] = ours(tensor)
        if torch.cuda.is_available():
            ways["cuda"] = ours(tensor.cuda())
        if baseline:
            theirs = runpy.run_path(baseline)
            ways["baseline"] = lambda: theirs["_composite_grid"](theirs["_prep_tiles"](tensor))
    samples = {name: [] for name in ways}
    for _ in range(60):
        for name, way in ways.items():
            started = time.perf_counter()
            way()
            samples[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(each) for name, each in samples.items()}
    for name, seconds in medians.items():
        ratio = f", {medians['baseline'] / seconds:.1f} times the baseline's speed" if "baseline" in medians else ""
        print(f"{name}: {seconds * 1e3:.1f} ms, {1 / seconds:.0f} frames a second{ratio}")


def record(frames):
    """Prints its own peak and ffmpeg's, in MB."""
    picture = np.zeros((210, 160, 3), np.uint8)
    with (
        tempfile.TemporaryDirectory() as folder,
        GridRecorder(["Game"] * 64, folder, SIZES, device="numpy") as recorder,
    ):
        for number in range(frames):
            picture[number % 210] = number % 256
            for tile in range(64):
                recorder.logger(tile).step(1, None, 1.0, number % 10 == 9, False, picture)
            recorder.capture()
    print(*(resource.getrusage(who).ru_maxrss / 1024 for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline")
    parser.add_argument("--record", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.record:
        return record(arguments.record)
    for frames in (150, 1500):
        own, encoder = map(float, subprocess.check_output([sys.executable, __file__, "--record", str(frames)]).split())
        print(f"{frames} frames: a peak of {own:.0f} MB, and {encoder:.0f} MB in ffmpeg")
    return time_tiling(arguments.baseline)


if __name__ == "__main__":
    main()

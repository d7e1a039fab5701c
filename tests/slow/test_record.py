"""The recorder on real games, with torch. The GPU family's lock is installed in a virtual environment, not built into
its 6 GB image; tests/slow/test_docker.py records in a small image of the same stages.
"""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest
from harness import TESTS, asv, decoded, envaudit, needs_ffmpeg

from envaudit.recorder.results import load_recording
from envaudit.stacks.spec import parse_stack
from envaudit.stacks.venv import build_venv

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("torch"), needs_ffmpeg()]


def test_the_64_games(tmp_path):
    options = ("--preset", "atari64", "--stack", "gpu", "--runtime", "venv", "--seconds", 1, "--out", "out")
    run = envaudit("record", *options, cwd=tmp_path)
    assert run.status == 0, run.stderr
    recording, frames = load_recording(run.out), decoded(run.out / "video.mp4", 1920, 1080)
    assert len(frames) == 30 and recording.video.device in ("cpu", "cuda")
    assert [game.steps for game in recording.games.values()] == [60] * 64
    assert max(frames[-1, 904:, :630].max(), frames[-1, 904:, 1290:].max()) < 30
    left, top, _, _ = recording.games["ALE/Pong-v5"].box
    assert frames[-1, top + 100, left + 40] == pytest.approx((144, 72, 17), abs=12)  # its court


def test_torch_and_cuda_give_the_picture_of_numpy():
    pytest_of_ours = ("pytest==" + pytest.__version__, "pluggy", "iniconfig", "packaging", "pygments")
    python = build_venv(replace(parse_stack("gpu"), added=pytest_of_ours), print)
    command = [python, "-m", "pytest", "--noconftest", "-p", "no:cacheprovider", "-k", "cpu or cuda", "-q"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    done = subprocess.run(
        [*command, "tests/recorder/test_tiling.py"], cwd=TESTS.parent, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0 and ("3 passed, 3 skipped" in done.stdout or "6 passed" in done.stdout), done.stdout


def test_stock_asv_times_a_frame(tmp_path):
    folder = tmp_path / "checkout"
    shutil.copytree(TESTS.parent / "benchmarks", folder / "benchmarks")
    shutil.copy(TESTS.parent / "asv.conf.json", folder)
    asv("machine", "--yes", cwd=folder)
    done = asv("run", "--bench", "track_recorder", "1.4.0^!", cwd=folder)
    (file,) = folder.glob("results/asv/core/results/*/*-envaudit-venv.json")
    (row,) = json.loads(file.read_text())["results"].values()
    assert row[0] and row[0][0] > 0, done.stdout

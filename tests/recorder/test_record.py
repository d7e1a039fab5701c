import json
import shutil
import signal
import subprocess

import gymnasium as gym
import numpy as np
import painted
import pytest
from harness import COMMAND, REPLAY, TESTS, ZOO, audit, compare, decoded, envaudit, eventually, json_lines, needs_ffmpeg

from envaudit.core.codec import to_json
from envaudit.recorder.library.video import find_programs
from envaudit.recorder.results import load_clips, load_recording

pytestmark = needs_ffmpeg()
SMALL = ("--path", ZOO, "--size", "480x270", "--device", "numpy")
THREE = ("painted:Plain", "painted:green", "painted:blue")


def record(*arguments, cwd, out="out"):
    return envaudit("record", *SMALL, "--out", out, *arguments, cwd=cwd)


def test_the_video_has_its_length_and_each_tile_its_place_and_step(tmp_path):
    run = record(*THREE, "painted:green", "--seconds", 1.5, "--steps-per-second", 60, "--seed", 7, cwd=tmp_path)
    assert run.status == 0, run.stderr
    frames, games = decoded(run.out / "video.mp4", 480, 270), load_recording(run.out).games
    assert len(frames) == 45 and list(games) == [*THREE, "painted:green#2"]
    for game, colour in zip(games.values(), [(200, 30, 30), (30, 200, 30), (30, 30, 200), (30, 200, 30)], strict=True):
        left, top, width, height = game.box
        tile = frames[:, top : top + height, left : left + width]
        for column in (4, width // 2, width - 5):  # the smaller frames' padding is not shown
            assert np.abs(np.median(tile[:, height - 20, column], axis=0) - colour).max() < 16
        assert np.abs(tile[:, 4:20, 8:-8].mean(axis=(1, 2, 3)) - np.arange(4, 181, 4)).max() < 2.5
        assert tile[-1, -11:, : width // 2].max() > 180 and game.steps == 90

    # The logged actions, played again under gymnasium's own wrapper.
    env, wanted = gym.wrappers.RecordEpisodeStatistics(painted.green()), []
    env.reset(seed=8)
    for line in (run.out / "steps" / "01-painted-green.csv").read_text().splitlines()[1:]:
        if episode := env.step(int(line.split(",")[2]))[4].get("episode"):
            wanted.append((episode["r"], episode["l"]))
            env.reset()
    logged = json_lines(run.out / "episodes" / "01-painted-green.jsonl")
    assert len(wanted) > 3 and [(each["return"], each["length"]) for each in logged if not each["partial"]] == wanted

    options = ("--seconds", 1.5, "--steps-per-second", 60, "--seed", 7, "--workers", 3, "--json")
    again = record(*THREE, "painted:green", *options, cwd=tmp_path, out="again")
    assert json.loads(again.stdout)["games"] == to_json(games)
    assert (tmp_path / "again" / "video.mp4").read_bytes() == (run.out / "video.mp4").read_bytes()
    assert envaudit("site", "out", cwd=tmp_path).status == 0
    (page,) = tmp_path.glob("results/site/recordings/*.html")
    assert 'src="../videos/1.mp4"' in page.read_text() and (tmp_path / "results/site/videos/1.mp4").is_file()


def test_an_environment_that_fails_costs_only_its_tile(tmp_path):
    targets = ("painted:raises", "painted:dies", "painted:hangs", "painted:green")
    run = record(*targets, "--seconds", 1, "--workers", 4, "--timeout", 4, cwd=tmp_path)
    failures = list(load_recording(run.out).failures.values())
    assert run.status == 1 and len(decoded(run.out / "video.mp4", 480, 270)) == 30
    assert all(word in text for word, text in zip(("ZeroDivision", "status 3", "no answer"), failures, strict=True))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["painted:Blind"], "renders no picture"),
        (["painted:green", "--size", "481x270"], "even"),
        (["painted:green", "--seconds", "nan"], "--seconds"),
        (["--preset", "atari"], "atari64"),
        ([], "name the environments"),
    ],
)
def test_bad_input_leaves_no_folder(arguments, words, tmp_path):
    run = record(*arguments, cwd=tmp_path)
    assert run.status == 2 and words in run.stderr and not run.out.exists()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_the_video_plays_after_a_kill_and_ctrl_c_closes_the_logs(number, tmp_path):
    command = [*COMMAND, "record", *THREE, *map(str, SMALL), "--seconds", "9000", "--fps", "10", "--out", "out"]
    process, out = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL), tmp_path / "out"
    try:
        eventually((out / "statistics.csv").exists)
    finally:
        process.send_signal(number)
        process.wait()
    assert len(decoded(out / "video.mp4", 480, 270)) > 120  # of the 150 before the first row of statistics
    recording = load_recording(out)
    assert recording.games["painted:blue"].steps >= 149 or number == signal.SIGKILL
    if number == signal.SIGINT:
        lengths = [each["length"] for each in json_lines(out / "episodes" / "02-painted-blue.jsonl")]
        assert process.returncode == 130 and sum(lengths) == recording.games["painted:blue"].steps


def test_realtime_gives_the_asked_length(tmp_path):
    run = record(*THREE, "--seconds", 1, "--realtime", cwd=tmp_path)
    assert run.status == 0 and "late frame" in run.stdout
    assert len(decoded(run.out / "video.mp4", 480, 270)) == 30
    assert all(0 < game.steps <= 30 for game in load_recording(run.out).games.values())


def marked_frames(folder, clip):
    """Only the line of text that names the difference is decoded."""
    line = ("-vf", "crop=1280:24:0:28", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    pixels = subprocess.check_output([find_programs()[0], "-loglevel", "error", "-i", folder / clip["file"], *line])
    frames = np.frombuffer(pixels, np.uint8).reshape(-1, 24, 1280, 3).astype(int)
    return ((frames[..., 0] - frames[..., 2] > 100).sum(axis=(1, 2)) > 300).tolist()


def test_a_finding_gets_a_clip_with_its_step_marked(tmp_path):
    (finding,) = audit("painted:Drifting", *REPLAY, cwd=tmp_path).rows["painted:Drifting"]["findings"]
    (clip,) = json.loads(envaudit("record", "out", "--json", cwd=tmp_path).stdout)["clips"]
    assert (clip["step"], clip["field"], clip["marked_frame"]) == (finding["step"], "reward", 12)
    assert marked_frames(tmp_path / "out", clip) == [False] * 12 + [True] * (clip["frames"] - 12)
    envaudit("site", "out", cwd=tmp_path)
    assert "<video" in next(tmp_path.glob("results/site/environments/*.html")).read_text()
    assert envaudit("record", "out", "CartPole-v1", cwd=tmp_path).status == 2


def test_a_change_is_marked_where_its_verdict_rests_and_not_at_earlier_rounding(stacks, tmp_path):
    behaviour = compare(*stacks, "painted:Revised", *REPLAY, cwd=tmp_path).pairings["painted:Revised"]["behaviour"]
    (clip,) = json.loads(envaudit("record", "out", "--json", cwd=tmp_path).stdout)["clips"]
    assert (behaviour["verdict"], behaviour["step"], clip["step"]) == ("changed", 20, 20)


def test_stored_formats_open(tmp_path):
    folder = shutil.copytree(TESTS / "data" / "recording-schema-1", tmp_path / "old")
    assert load_recording(folder).games["CartPole-v1"].steps == 60
    started = json.loads((folder / "clips" / "clips.json").read_text())["clips"][0]["run_started"]
    assert [clip.id for clip in load_clips(folder, started)] == ["BipedalWalker-v3"]
    assert not load_clips(folder, "another run")
    assert envaudit("site", "old", cwd=tmp_path).status == 0


@pytest.mark.parametrize(("name", "status"), [("Sparkles", 1), ("Backdrop", 1), ("SparklesApart", 0)])
def test_data_that_rendering_has_changed_is_no_success(name, status, tmp_path):
    run = record(f"depthzoo:{name}", "--seconds", 1, "--data", cwd=tmp_path)
    assert (
        run.status == status and ("rendering has changed its data: at step 1, observation[0]" in run.stderr) == status
    )
    assert (run.out / "data-warning.txt").exists() == status


def test_data_that_does_not_replay_is_not_laid_on_the_rendering(tmp_path):
    assert record("deeper:seed_dropped", "--seconds", 1, "--data", cwd=tmp_path).status == 0

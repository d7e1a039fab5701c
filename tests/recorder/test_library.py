import csv
import json
import math
import multiprocessing
import os
import pickle
import signal
import threading
from contextlib import ExitStack

import gymnasium as gym
import numpy as np
import pytest
from harness import decoded, json_lines, needs_ffmpeg

from envaudit.core.errors import UsageError
from envaudit.offline import JsonReader, join_episodes
from envaudit.recorder import GridRecorder, Scoring, Shaping
from envaudit.recorder.library.logger import COUNTERS, share_frames
from envaudit.recorder.library.video import find_programs

pytestmark = needs_ffmpeg()


def recorder_of(names, folder, **options):
    return GridRecorder(names, folder, (8, 8), **{"size": (64, 64), "device": "numpy", **options})


def play(logger, *episodes, ends=True):
    for rewards in episodes:
        logger.reset()
        for number, reward in enumerate(rewards, 1):
            logger.step(0, None, reward, ends and number == len(rewards), False)


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Taxi-v4"])
def test_episodes_equal_those_of_gymnasium_and_data_pairs_an_action_with_what_came_before(name, tmp_path):
    env = gym.wrappers.RecordEpisodeStatistics(gym.make(name))
    env.action_space.seed(0)
    wanted, seen = [], []
    with recorder_of([name], tmp_path, data=True) as recorder:
        logger, (observation, _) = recorder.logger(0), env.reset(seed=0)
        logger.reset(observation)
        for _ in range(707):
            seen.append((observation, action := env.action_space.sample()))
            observation, reward, terminated, truncated, info = env.step(action)
            logger.step(action, observation, reward, terminated, truncated)
            if terminated or truncated:
                wanted.append((info["episode"]["r"], info["episode"]["l"], False))
                logger.reset(observation := env.reset()[0])
    (path,) = (tmp_path / "episodes").iterdir()
    wanted.append((env.episode_returns, env.episode_lengths, True))
    assert [(each["return"], each["length"], each["partial"]) for each in json_lines(path)] == wanted
    episodes = list(join_episodes(JsonReader(tmp_path / "data")))
    assert [(each.batch.count, not each.is_whole) for each in episodes] == [each[1:] for each in wanted]
    for column, values in zip(("obs", "actions"), zip(*seen, strict=True), strict=True):
        assert np.array_equal(np.concatenate([each.batch[column] for each in episodes]), values)


def test_scores_of_a_case_worked_out_by_hand(tmp_path):
    scoring = Scoring(least_steps=7, ending_penalty=0.5, best=2)
    with recorder_of(["a", "b"], tmp_path, shaping=Shaping(clip=True), scoring=scoring) as recorder:
        play(recorder.logger(0), [0, 0, 4], [1, 0, 0], [-3, 0.5])  # returns 4, 1, -2.5; shaped 1, 1, -0.5
        play(recorder.logger(0), [9, 9], ends=False)  # partial: only its 2 steps and its shaped 2 count
        play(recorder.logger(1), [0] * 19 + [1], [0] * 20)
        play(recorder.logger(1), [0] * 4 + [1], ends=False)
    a, b = recorder.result["games"].values()
    assert (a["steps"], a["episodes"], a["reward"], a["shaped_reward"]) == (10, 3, 20.5, 3.5)
    assert a["badness"] == {"value": 5.0}  # 10 steps / (3.5 - 3 * 0.5)
    assert b["badness"] == {"value": pytest.approx(45)}  # 45 steps / (2 - 2 * 0.5)
    assert recorder.result["badness"] == {"value": pytest.approx(15)}
    assert (a["mean_return"], a["best_total"]) == ({"value": 2.5 / 3}, {"value": 5.0})


def test_what_cannot_be_scored_has_a_reason(tmp_path):
    with recorder_of(["short", "losing", "nan", "nan"], tmp_path, scoring=Scoring(least_steps=2)) as recorder:
        play(recorder.logger(0), [1, 1], ends=False)
        play(recorder.logger(1), [-1, -1, -1])
        play(recorder.logger(2), [1, math.nan, 1])
    games = json.loads((tmp_path / "recording.json").read_text(), parse_constant=pytest.fail)["games"]
    assert list(games) == ["short", "losing", "nan", "nan#2"]
    assert {games["short"][key]["missing"] for key in ("badness", "mean_return", "best_total")} == {"not enough data"}
    assert (games["losing"]["badness"], games["losing"]["net_reward_per_step"]) == ({"value": 1e7}, {"value": -8 / 3})
    assert games["nan"]["badness"]["missing"] == "non-finite rewards"
    assert json_lines(tmp_path / "episodes" / "02-nan.jsonl")[0]["return"] is None
    assert "value" not in recorder.result["badness"]


def test_the_penalty_is_for_a_change_to_an_action_and_survives_large_totals(tmp_path):
    with recorder_of(["a"], tmp_path, shaping=Shaping(action_penalty=1e-4)) as recorder:
        logger = recorder.logger(0)
        for action, ends in ((1, 0), (1, 0), (0, 0), (2, 1), (2, 0), (np.array([0, 0]), 0), ({"x": np.ones(2)}, 0)):
            logger.step(action, None, 1e6, ends, ends)
    rows = list(csv.DictReader((tmp_path / "steps" / "00-a.csv").read_text().splitlines()))
    assert [float(row["shaped_reward"]) < 1e6 for row in rows] == [True, False, False, True, True, False, True]
    assert json.loads(rows[-1]["action"]) == {"x": [1, 1]}
    game = recorder.result["games"]["a"]
    assert game["reward"] - game["shaped_reward"] == pytest.approx(4e-4, rel=1e-4)
    assert (game["episodes"], game["terminations"] + game["truncations"]) == (1, 1)


def post_for_ever(shared):
    counters = np.zeros((), COUNTERS)
    while True:
        counters["steps"] += 1
        shared.write(0, counters, np.full((300, 300, 3), counters["steps"] % 256, np.uint8))


def test_a_frame_and_its_counters_are_read_whole_also_after_their_writer_is_killed():
    with share_frames(1, 300, 300) as shared:
        writer = multiprocessing.get_context("fork").Process(
            target=post_for_ever, args=[pickle.loads(pickle.dumps(shared))]
        )
        writer.start()
        frames, seen = np.zeros((1, 300, 300, 3), np.uint8), set()
        try:
            while len(seen) < 200:
                seen.add(steps := int(shared.read(frames)["steps"][0]))
                assert frames.min() == frames.max() == steps % 256
        finally:
            writer.kill()
            writer.join()
        assert shared.read()["steps"][0] >= steps


def test_late_frames_are_counted_and_the_video_keeps_the_length_of_the_clock(tmp_path):
    now = [0.0]

    def wait(seconds):
        now[0] += seconds + 1e-6 + 1.0 * (recorder.frames == 3)

    with recorder_of(["=a"], tmp_path, fps=4) as recorder:
        recorder.pace(130, lambda: now[0], wait)
    assert (recorder.frames, recorder.result["video"]["late_frames"]) == (130, 4)
    assert len(decoded(tmp_path / "video.mp4", 64, 64)) == 130
    rows = list(csv.reader((tmp_path / "statistics.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["seconds", "15.0", "30.0", "32.5"] and rows[0][-1] == "'=a"


def test_a_batch_of_the_callers_own_is_read_under_its_lock(tmp_path):
    frames = np.zeros((1, 8, 8, 3), np.uint8)
    with GridRecorder(["a"], tmp_path, frames=frames, lock=threading.Lock(), size=(32, 32)) as recorder:
        for grey in (50, 200):
            frames[:] = grey
            recorder.capture()
    assert decoded(tmp_path / "video.mp4", 32, 32).mean(axis=(1, 2, 3)) == pytest.approx([50, 200], abs=3)


def test_statistics_survive_the_death_of_ffmpeg(tmp_path):
    program = tmp_path / "ffmpeg"
    program.write_text(f'#!/bin/sh\necho $$ > "{tmp_path}/pid"\nexec "{find_programs()[0]}" "$@"\n')
    program.chmod(0o755)
    with recorder_of(["a"], tmp_path / "out", ffmpeg=str(program), size=(256, 256)) as recorder:
        for number in range(40):
            play(recorder.logger(0), [1, 2])
            recorder.capture()
            if number == 10:
                os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    assert "status -9" in recorder.result["video"]["failure"]
    assert recorder.result["games"]["a"]["best_total"] == {"value": 15}


def test_the_encoder_is_chosen_by_a_trial(tmp_path):
    program = tmp_path / "ffmpeg"
    refusing = 'case "$*" in *nvenc*|*264*) echo "[h264 @ 0x1] no such unit" >&2; exit 1;; esac'
    program.write_text(f'#!/bin/sh\n{refusing}\nexec "{find_programs()[0]}" "$@"\n')
    program.chmod(0o755)
    with recorder_of(["a"], tmp_path / "out", ffmpeg=str(program)) as recorder:
        recorder.capture()
    video = recorder.result["video"]
    assert (video["encoder"], video["refused_encoders"]["h264_nvenc"]) == ("mpeg4", "no such unit")
    with pytest.raises(UsageError, match="cannot be started"):
        recorder_of(["a"], tmp_path / "other", ffmpeg=str(tmp_path / "absent"))
    with pytest.raises(UsageError, match="a folder of its own"):
        recorder_of(["a"], tmp_path / "out")


def test_a_fork_neither_holds_up_the_video_nor_loses_or_doubles_a_step(tmp_path):
    def child(unused, used, done):
        play(unused, [1, 1, 1], ends=False)  # and is never closed
        with pytest.raises(UsageError, match="stays in the process"):
            play(used, [5])
        used.close()
        done.set()
        signal.pause()

    context = multiprocessing.get_context("fork")
    with recorder_of(["a", "b"], tmp_path) as recorder:
        play(recorder.logger(1), [2, 2], ends=False)
        process = context.Process(target=child, args=[recorder.logger(0), recorder.logger(1), done := context.Event()])
        process.start()
        assert done.wait(30)
        recorder.capture()
    process.kill()
    assert recorder.result["video"]["failure"] is None
    for stem, length, total in (("00-a", 3, 3), ("01-b", 2, 4)):
        (episode,) = json_lines(tmp_path / "episodes" / f"{stem}.jsonl")
        assert (episode["length"], episode["return"], episode["partial"]) == (length, total, True)
        assert len((tmp_path / "steps" / f"{stem}.csv").read_text().splitlines()) == 1 + length


def test_a_late_logger_touches_no_other_file_and_dicts_are_refused(tmp_path):
    with recorder_of(["a"], tmp_path / "out") as recorder, pytest.raises(UsageError, match="one reward and two flags"):
        recorder.logger(0).step(0, None, 1.0, {"a": False}, {"a": False})
    (tmp_path / "mine").write_bytes(bytes(5000))
    with ExitStack() as files, pytest.raises(UsageError, match="closed"):
        for _ in range(20):
            files.enter_context((tmp_path / "mine").open("rb"))
        recorder.logger(0).show(np.ones((8, 8, 3), np.uint8))
    assert not any((tmp_path / "mine").read_bytes())


def test_of_two_recorders_that_start_at_once_one_is_refused(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="cannot be started"):
        recorder_of(["a"], tmp_path, ffmpeg=str(tmp_path / "absent"))
    with recorder_of(["a"], tmp_path) as recorder:
        recorder.capture(3)
    # As it looked a moment earlier.
    monkeypatch.setattr("envaudit.recorder.library.grid.require_unused", lambda folder: None)
    with pytest.raises(UsageError, match="a folder of its own"):
        recorder_of(["b"], tmp_path)
    assert len(decoded(tmp_path / "video.mp4", 64, 64)) == 3


def test_a_recording_holds_no_secret_and_no_home_path(tmp_path):
    meta = {
        "kwargs": [{"password": "77c1d2e9"}],
        "hub_token": "0a9b8c7d",
        "stack": {"packages": {"google-auth": "2.1"}},
    }
    with recorder_of(["/home/ann/env.py:Game"], tmp_path, meta=meta) as recorder:
        recorder.fail(0, "77c1d2e9 was refused")
    text = "".join(file.name + file.read_text(errors="replace") for file in tmp_path.rglob("*.*"))
    assert [secret for secret in ("77c1d2e9", "0a9b8c7d", "ann/", "-ann-") if secret in text] == []
    assert recorder.result["meta"]["stack"] == meta["stack"] and "was refused" in text

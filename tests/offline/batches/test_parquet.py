"""Files that Ray 2.61 wrote of CartPole-v1, and rows that are made here in the same form."""

import json
import pickle
import shutil

import msgpack
import numpy as np
import pyarrow
import pyarrow.parquet
from harness import TESTS, envaudit, same

from envaudit.offline import JsonReader, join_episodes

RAYS = TESTS / "data" / "ray-parquet"


def test_stretches_are_joined_and_those_that_ray_wrote_again_count_once():
    reader = JsonReader(RAYS / "episodes")
    for _ in range(2):
        episodes = list(join_episodes(reader))
        assert [(episode.batch.count, episode.is_whole) for episode in episodes] == [(12, True), (17, True)]
        assert reader.skipped_lines == 2 and "repeats steps" in reader.problems[0].reason
    rows = episodes[1].batch
    assert same(rows["obs"][1:], rows["new_obs"][:-1]) and rows["terminateds"].tolist() == [False] * 16 + [True]


def test_columns_hold_the_same_steps_as_episodes():
    (steps,) = (episode.batch for episode in join_episodes(JsonReader(RAYS / "columns")))
    whole = next(iter(JsonReader(RAYS / "episodes")))
    for name in ("obs", "new_obs", "actions", "rewards", "action_logp", "action_dist_inputs"):
        assert np.array_equal(steps[name], whole[name][:3]), name


def test_the_commands_take_them(tmp_path):
    info = json.loads(envaudit("data", "info", RAYS / "episodes", "--json", cwd=tmp_path).stdout)
    assert (info["steps"], info["episodes"], info["reward_sum"]) == (29, 2, 29)
    (tmp_path / "even.py").write_text("def act(observation): return 0\nact.probability = lambda *_: 0.5\n")
    run = envaudit("data", "evaluate", RAYS / "episodes", "CartPole-v1", "--policy", "even.py:act", cwd=tmp_path)
    assert run.status == 0 and "wis" in run.stdout, run.stderr


def packed(array):
    return {b"nd": True, b"type": array.dtype.str, b"kind": b"", b"shape": array.shape, b"data": array.tobytes()}


def test_stacked_series_a_pickle_and_a_file_that_is_cut_off(tmp_path):
    def episode(name, observations):
        series = {"observations": observations, "actions": packed(np.arange(3)), "rewards": packed(np.ones(3))}
        buffers = {key: {"data": data, "lookback": 1, "finalized": True} for key, data in series.items()}
        return msgpack.packb(
            {"id_": name, "t_started": 5, "t": 7, "is_terminated": False, "is_truncated": True, **buffers}
        )

    hostile = {b"nd": True, b"kind": b"O", b"data": pickle.dumps(print)}
    rows = [episode("a", {"place": packed(np.arange(4.0))}), episode("b", hostile), b"\xc1"]
    pyarrow.parquet.write_table(pyarrow.table({"item": rows}), tmp_path / "0.parquet")
    shutil.copy(tmp_path / "0.parquet", tmp_path / "1.parquet")
    (tmp_path / "1.parquet").write_bytes((tmp_path / "0.parquet").read_bytes()[:-20])
    reader = JsonReader(tmp_path)
    (batch,) = reader
    assert (batch["obs"]["place"].tolist(), batch["t"].tolist(), batch["truncateds"].tolist()) == (
        [1, 2],
        [5, 6],
        [0, 1],
    )
    assert [(problem.file[-9:], problem.line) for problem in reader.problems] == [
        ("0.parquet", 2),
        ("0.parquet", 3),
        ("1.parquet", 1),
    ]


def test_a_line_that_holds_its_batch_as_a_value(tmp_path):
    batch = {"type": "SampleBatch", "obs": [[0.0]], "actions": [1], "rewards": [2.0]}
    (tmp_path / "0.json").write_text(json.dumps({"value": batch}) + "\n")
    assert JsonReader(tmp_path).next()["rewards"].tolist() == [2.0]

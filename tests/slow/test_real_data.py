"""Data sets against real Ray and real Minari, each in a stack of its own, and against a published change."""

import json
import os
import subprocess

import numpy as np
import pytest
from harness import TESTS, ZOO, envaudit, same, samples

from envaudit.offline import JsonReader, JsonWriter, SampleBatch, join_episodes
from envaudit.offline.converting import MINARI
from envaudit.stacks.spec import parse_stack
from envaudit.stacks.venv import build_venv

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("data")]

RAY = """
import numpy as np
from ray.rllib.offline import JsonReader, JsonWriter
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

for name in ("single", "several"):
    writer = JsonWriter(name + "-back")
    for batch in JsonReader(name).read_all_files():
        writer.write(batch)
rows = SampleBatch({"obs": {"a": np.eye(2, dtype="f4").T}, "rewards": np.array([np.nan, 1]), "infos": [{"b": 1}, {}]})
JsonWriter("theirs").write(MultiAgentBatch({"p": rows}, 2))
"""
LOADS = """
import gymnasium, minari, numpy as np
from minari.data_collector import EpisodeBuffer

data = minari.load_dataset("pictures-v0")
episode = data[1]
assert data.total_episodes == 2 and data.observation_space["picture"].shape == (32, 32, 3)
np.save("seen.npy", episode.observations["picture"])

env = gymnasium.make("CartPole-v1")
steps = [env.reset(seed=7)[0]], *([] for _ in range(3))
for _ in range(5):
    for column, value in zip(steps, env.step(1)):
        column.append(value)
steps[3][-1] = True  # as Minari marks an episode that it cuts
names = ("observations", "rewards", "terminations", "truncations")
buffer = EpisodeBuffer(seed=7, actions=[1] * 5, infos={"n": list(range(6))}, **dict(zip(names, steps)))
minari.create_dataset_from_buffers("theirs-v0", [buffer], env=env, data_format="arrow")
"""


def run_in(spec, code, cwd):
    variables = {**os.environ, "MINARI_DATASETS_PATH": str(cwd), "RAY_USAGE_STATS_ENABLED": "0"}
    done = subprocess.run([build_venv(spec, print), "-c", code], cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def data(*arguments, cwd):
    run = envaudit("data", *arguments, cwd=cwd)
    assert run.status == 0, run.stdout + run.stderr
    return run


def test_ray_reads_ours_and_we_read_rays(tmp_path):
    for name, target in (("single", "CartPole-v1"), ("several", "games:Together")):
        data("collect", target, "--path", ZOO, "--episodes", 3, "--out", name, cwd=tmp_path)
    run_in(parse_stack("ray[rllib]==2.61.0"), RAY, tmp_path)
    for name in ("single", "several"):
        ours, back = (list(join_episodes(JsonReader(tmp_path / each))) for each in (name, f"{name}-back"))
        columns = ("obs", "new_obs", "actions", "rewards", "terminateds", "seed", "action_prob")
        assert len(ours) == len(back) and all(
            same(a.batch[c], b.batch[c]) for a, b in zip(ours, back, strict=True) for c in columns
        )
    (theirs,) = JsonReader(tmp_path / "theirs")
    assert same(
        theirs.policy_batches["p"],
        SampleBatch({"obs": {"a": np.eye(2, dtype="f4")}, "rewards": [np.nan, 1], "infos": [{"b": 1}, {}]}),
    )


def test_minari_loads_ours_and_nothing_is_lost_either_way(tmp_path):
    data("collect", "guessing:Painter", "--path", ZOO, "--episodes", 2, "--out", "ours", cwd=tmp_path)
    data("convert", "ours", "--out", "pictures-v0", cwd=tmp_path)
    run_in(MINARI, LOADS, tmp_path)
    data("convert", "pictures-v0", "--out", "back", cwd=tmp_path)
    ours, back = (list(JsonReader(tmp_path / name)) for name in ("ours", "back"))
    assert all(same(*pair) for pair in zip(ours, back, strict=True))
    assert same(np.load(tmp_path / "seen.npy")[1:], ours[1]["new_obs"]["picture"])
    data("convert", "theirs-v0", "--out", "theirs", cwd=tmp_path)
    assert "1 same" in data("replay", "theirs", cwd=tmp_path).stdout
    assert [info["n"] for info in JsonReader(tmp_path / "theirs").next()["infos"]] == [1, 2, 3, 4, 5]


def test_an_old_file_of_rllibs_through_minari_and_back(tmp_path):
    file = samples("rllib") / "cartpole-2020-packed.json"
    data("convert", file, "--out", "old-v0", cwd=tmp_path)
    data("convert", "old-v0", "--out", "back", cwd=tmp_path)
    assert all(
        same(a.batch, b) for a, b in zip(join_episodes(JsonReader(file)), JsonReader(tmp_path / "back"), strict=True)
    )


EPISODES = """
import json, minari
data = minari.load_dataset("made-v0")
found = [
    [episode.observations.tolist(), bool(episode.truncations[-1]), facts.get("seed"), facts.get("options")]
    for episode, facts in zip(data, data.storage.get_episode_metadata(range(len(data))))
]
json.dump(found, open("found.json", "w"), default=lambda value: value.tolist())
"""
WITH_OPTIONS = """
import gymnasium, minari
from minari.data_collector import EpisodeBuffer
steps = dict(observations=[0, 1], actions=[0], rewards=[1.0], terminations=[True], truncations=[False], infos={})
buffers = [EpisodeBuffer(seed=7, options={"low": 0.5, "level": {"name": "a"}}, **steps), EpisodeBuffer(seed=8, **steps)]
space = gymnasium.spaces.Discrete(2)
minari.create_dataset_from_buffers("theirs-v0", buffers, observation_space=space, action_space=space)
"""


def in_minari(source, cwd):
    run = data("convert", source, "--out", "made-v0", cwd=cwd)
    run_in(MINARI, EPISODES, cwd)
    return json.loads((cwd / "found.json").read_text()), run.stdout


@pytest.mark.parametrize(
    ("lines", "episodes"),
    [
        ([[0, 1], [5, 6]], [[[0, 1, 2], True, 3, None], [[5, 6, 7], False, None, None]]),
        ([[0, 1], [2, 3, 4, 5, 6]], [[list(range(8)), False, 3, None]]),
    ],
)
def test_no_transition_is_invented_across_missing_steps(lines, episodes, tmp_path):
    with JsonWriter(tmp_path / "d") as writer:
        for steps in map(np.array, lines):
            columns = {"obs": steps, "new_obs": steps + 1, "actions": steps, "rewards": steps * 0.5, "t": steps}
            constants = {"eps_id": [7] * len(steps), "seed": [3] * len(steps), "truncateds": steps < 0}
            writer.write(SampleBatch({**columns, **constants, "terminateds": steps == 6}))
    found, output = in_minari("d", tmp_path)
    assert found == episodes and ("Steps are missing in 1 episode" in output) == (len(episodes) > 1)
    data("convert", "made-v0", "--out", "back", cwd=tmp_path)
    (ours,), (back,) = (join_episodes(JsonReader(tmp_path / name)) for name in ("d", "back"))
    assert same(ours.batch, back.batch) and ours.gaps == back.gaps


def test_reset_options_go_to_rllib_and_back(tmp_path):
    run_in(MINARI, WITH_OPTIONS, tmp_path)
    data("convert", "theirs-v0", "--out", "d", cwd=tmp_path)
    found, _ = in_minari("d", tmp_path)
    assert [episode[2:] for episode in found] == [[7, {"low": 0.5, "level": {"name": "a"}}], [8, None]]


NOISE = """
import gymnasium as gym, numpy as np
class Noise(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 255, (64, 64, 3), np.uint8), gym.spaces.Discrete(2)
    def __init__(self, last_reward=1.0):
        self.last_reward = last_reward
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.step(0)[0], {}
    def step(self, action):
        self.steps += 1
        picture, is_last = self.np_random.integers(256, size=(64, 64, 3), dtype=np.uint8), self.steps > 10_000
        return picture, self.last_reward * is_last, is_last, False, {}
"""


def test_ten_thousand_steps_of_images_are_written_and_replayed_whole(tmp_path):
    (tmp_path / "noise.py").write_text(NOISE)
    found = json.loads(data("collect", "noise:Noise", "--episodes", 1, "--out", "d", "--json", cwd=tmp_path).stdout)
    assert (found["steps"], found["episodes"], found["unfinished_episodes"]) == (10_000, 1, 0) and found["lines"] > 1
    assert "1 same" in data("replay", "d", cwd=tmp_path).stdout
    run = envaudit("data", "replay", "d", "--kwargs", '{"last_reward": 2.0}', cwd=tmp_path)
    assert run.status == 1 and "step 10000: reward was" in run.stdout.replace("10,000", "10000")


def test_adroits_data_replays_only_where_it_was_collected(tmp_path):
    cases = json.loads((TESTS / "data" / "real-bugs.json").read_text())["cases"]
    case = next(each for each in cases if each["name"] == "adroit-dense-reward")
    good, bad = (("--runtime", "venv", "--stack", case[side]) for side in ("good", "bad"))
    data("collect", case["target"], *good, "--episodes", 2, "--out", "d", cwd=tmp_path)
    assert "1 same" in data("replay", "d", *good, cwd=tmp_path).stdout
    run = envaudit("data", "replay", "d", *bad, cwd=tmp_path)
    assert run.status == 1 and "step 1: reward was" in run.stdout


RECOVERS = """
import minari
assert list(minari.list_local_datasets()) == ["ours/pole/random-v0"]
assert "ours/pole" in minari.namespace.list_local_namespaces()
env = minari.load_dataset("ours/pole/random-v0").recover_environment()
assert env.spec.id == "CartPole-v1" and env.spec.kwargs["sutton_barto_reward"]
"""


def test_minari_lists_ours_in_a_namespace_and_makes_its_environment(tmp_path):
    (root := tmp_path / "root").mkdir()
    data(
        "collect",
        "CartPole-v1",
        "--kwargs",
        '{"sutton_barto_reward": true}',
        "--episodes",
        2,
        "--out",
        "a",
        cwd=tmp_path,
    )
    converting = ("data", "convert", "a", "--out", root / "ours/pole/random-v0")
    assert envaudit(*converting, cwd=tmp_path, variables={"MINARI_DATASETS_PATH": str(root)}).status == 0
    run_in(MINARI, RECOVERS, root)


def test_rays_parquet_goes_to_minari(tmp_path):
    episodes, _ = in_minari(TESTS / "data" / "ray-parquet" / "episodes", tmp_path)
    assert [len(observations) for observations, *_ in episodes] == [13, 18]

import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
from harness import TESTS, envaudit

from envaudit.core.errors import UsageError
from envaudit.offline import JsonReader, JsonWriter, SampleBatch
from envaudit.offline.batches.batch import objects
from envaudit.offline.batches.files import ABOUT
from envaudit.offline.folder import claim_for_data, fit_to_store

POLICY = """
def lean(observation, rng):
    return int(rng.random() < 0.75)
lean.probability = lambda observation, action: 0.75 if action else 0.25
def rock(observation):
    return 0
"""


def data(*arguments, cwd):
    (cwd / "mine.py").write_text(POLICY)
    return envaudit("data", *arguments, cwd=cwd)


def replayed(*arguments, cwd):
    run = data("replay", "d", *arguments, "--out", "out", cwd=cwd)
    (row,) = run.pairings.values()
    return run.status, *(row["behaviour"][key] for key in ("verdict", "field", "step"))


@pytest.fixture(scope="module")
def steady(stacks, tmp_path_factory):
    """On OLD, the environments that are replayed below do just what this one does."""
    folder = tmp_path_factory.mktemp("steady")
    assert (
        data("collect", "versions:Steady", "--stack", stacks[0], "--episodes", 2, "--out", "d", cwd=folder).status == 0
    )
    return folder


@pytest.mark.parametrize(
    ("name", "side", "found"),
    [
        ("Reward", 0, (0, "same", None, None)),
        ("Reward", 1, (1, "changed", "reward", 17)),
        ("Breaks", 1, (1, "broken", None, 30)),
        ("limited", 1, (1, "changed", None, None)),
        ("Unsteady", 1, (2, "inconclusive", None, None)),  # the rest agrees, once its reward is left out
    ],
)
def test_replay_gives_the_verdicts_of_compare(name, side, found, stacks, steady):
    assert replayed(f"versions:{name}", "--stack", stacks[side], cwd=steady) == found


def test_replay_shows_rounding(stacks, tmp_path):
    data("collect", "versions:Chaos", "--stack", stacks[0], "--episodes", 3, "--out", "d", cwd=tmp_path)
    assert replayed("--stack", stacks[1], cwd=tmp_path)[:2] == (0, "rounding")


def test_collect_keeps_seeds_and_probabilities(tmp_path):
    run = data(
        "collect",
        "CartPole-v1",
        "--policy",
        "mine:lean",
        "--steps",
        60,
        "--seed",
        5,
        "--out",
        "d",
        "--json",
        cwd=tmp_path,
    )
    batches, found = list(JsonReader(tmp_path / "d")), json.loads(run.stdout)
    assert [batch["seed"][0] for batch in batches] == list(range(5, 5 + found["episodes"]))
    assert found["steps"] - batches[-1].count < 60 <= found["steps"] == found["reward_sum"]
    assert batches[0]["action_prob"] == pytest.approx(np.where(batches[0]["actions"], 0.75, 0.25))
    assert "holds data already" in data("collect", "CartPole-v1", "--out", "d", cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("target", "steps", "more"),
    [("games:InTurn", 10, ()), ("games:Together", 6, ()), ("games:InTurn", 8, ("--episode-steps", 5))],
)
def test_several_agents(target, steps, more, tmp_path):
    zoo = ("--path", TESTS / "zoo")
    options = ("--agents", "a*=first", "--policy", "first=mine:rock", "--episodes", 2, "--json", "--out", "d", *more)
    found = json.loads(data("collect", target, *zoo, *options, cwd=tmp_path).stdout)
    assert (found["episodes"], list(found["policies"]), list(found["agents"])) == (2, ["bob", "first"], ["ann", "bob"])
    assert found["steps"] == steps and found["agents"]["ann"]["reward_sum"] == 0
    assert replayed(*zoo, cwd=tmp_path)[:2] == (0, "same")
    assert replayed(*zoo, "--kwargs", '{"bonus": 1}', cwd=tmp_path)[:3] == (1, "changed", 'reward["bob"]')


def test_data_without_seeds_or_with_lost_steps_is_no_pass(tmp_path):
    rows = {"obs": [[0.0] * 4], "actions": [0], "rewards": [1], "dones": [True]}
    for name, more, words in (("a", {}, "no seed to replay from"), ("b", {"seed": [1], "t": [3]}, "steps are missing")):
        with JsonWriter(tmp_path / name) as writer:
            writer.write(SampleBatch({**rows, **more}))
        run = data("replay", name, "CartPole-v1", cwd=tmp_path)
        assert run.status == 2 and words in run.stderr


def test_evaluate(tmp_path):
    with JsonWriter(tmp_path / "d") as writer:
        columns = {
            "obs": [[0.0] * 4] * 4,
            "actions": [1, 0, 0, 1],
            "rewards": [1, 4, 3, 9],
            "action_prob": [0.375, 0.5, 0.5, 0.5],
        }
        writer.write(SampleBatch({**columns, "eps_id": [1, 1, 2, 3], "dones": [0, 1, 1, 0]}))
    methods = ("--method", "is,wis,wis-rllib", "--gamma", 0.5)
    found = json.loads(data("evaluate", "d", "--policy", "mine:lean", *methods, "--json", cwd=tmp_path).stdout)
    values = [found["estimates"][name]["value"] for name in ("is", "wis", "wis-rllib")]
    assert values == pytest.approx([2.75, 3, 2.4])
    assert "missing" in found["estimates"]["return"] and "without an end" in found["notes"][0]
    assert "probability(observation, action)" in data("evaluate", "d", "--policy", "mine:rock", cwd=tmp_path).stderr
    policy = ("--policy", TESTS / "data" / "policy-schema-1.npz", "--greedy", "--episodes", 2)
    found = json.loads(
        data("evaluate", "d", "CartPole-v1", "--method", "simulation", *policy, "--json", cwd=tmp_path).stdout
    )
    assert [found["estimates"][name]["value"] for name in ("return", "simulation")] == pytest.approx(
        [500, (1 - 0.99**500) / 0.01]
    )


def test_a_data_set_of_schema_1_still_replays(tmp_path):
    assert (
        envaudit("data", "replay", TESTS / "data" / "dataset-schema-1", "--path", TESTS / "zoo", cwd=tmp_path).status
        == 0
    )


GRAPHED = """
import collections, gymnasium as gym, numpy as np
Graph = collections.namedtuple("Graph", "nodes")
class Env(gym.Env):
    action_space = observation_space = gym.spaces.Discrete(2)
    def __init__(self, middle=0.0, reward=1.0):
        self.nodes, self.reward = np.insert(np.zeros(2000), 1000, middle), reward
    def reset(self, *, seed=None, options=None):
        return Graph(self.nodes), {}
    def step(self, action):
        return Graph(self.nodes), self.reward, True, False, {}
"""


def test_changes_that_a_batch_could_hide(tmp_path):
    (tmp_path / "graphed.py").write_text(GRAPHED)
    data("collect", "graphed:Env", "--kwargs", '{"middle": 1}', "--episodes", 1, "--out", "d", cwd=tmp_path)
    shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "d")
    assert data("replay", "zipped.zip", cwd=tmp_path).status == 0
    assert replayed("--kwargs", '{"middle": 2}', cwd=tmp_path) == (1, "changed", 'observation["nodes"][1000]', 0)
    assert replayed("--kwargs", '{"middle": 1, "reward": [1, 2]}', cwd=tmp_path)[:2] == (1, "changed")


def test_the_second_players_first_observation_is_compared(tmp_path):
    zoo = ("--path", TESTS / "zoo")
    data("collect", "games:InTurn", *zoo, "--episodes", 1, "--out", "d", cwd=tmp_path)
    assert replayed(*zoo, "--kwargs", '{"start": 3}', cwd=tmp_path) == (1, "changed", 'observation["bob"]', 1)


def test_a_collect_is_refused_while_another_writes_and_where_one_has_written(tmp_path):
    with claim_for_data(tmp_path / "d", "data collect"):
        run = data("collect", "CartPole-v1", "--episodes", 1, "--out", "d", cwd=tmp_path)
        assert run.status == 2 and "another run is writing" in run.stderr
    assert not (tmp_path / "d").exists()
    (tmp_path / "d").mkdir()
    (tmp_path / "d" / "theirs.JSONL").touch()
    with pytest.raises(UsageError, match="holds data already"), claim_for_data(tmp_path / "d", "data collect"):
        pass


def test_an_estimate_is_absent_where_the_data_lacks_the_policys_actions(tmp_path):
    for name, actions, chance in (("greedy", [0] * 200, 1.0), ("random", [0, 1] * 100, 0.5)):
        with JsonWriter(tmp_path / name) as writer:
            columns = {"obs": [0] * 200, "actions": actions, "rewards": actions, "action_prob": [chance] * 200}
            writer.write(SampleBatch({**columns, "dones": [True] * 200}))
        found = json.loads(data("evaluate", name, "--policy", "mine:lean", "--json", cwd=tmp_path).stdout)
        value = None if name == "greedy" else pytest.approx(0.75)
        assert [found["estimates"][method]["value"] for method in ("is", "wis")] == [value, value]
        assert any("about 75% of the policy's actions" in note for note in found["notes"]) == (name == "greedy")


LOCKED = """
import gymnasium as gym
def make(api_key, level, has_key):
    assert (api_key, open(level).read(), has_key) == ("4d2c9e71", "one", "brass")
    return gym.make("CartPole-v1")
"""


def test_a_note_holds_no_secret_and_no_home_path_and_a_replay_gets_both_from_its_caller(tmp_path):
    (tmp_path / "locked.py").write_text(LOCKED)
    (tmp_path / "level").write_text("one")
    home = {"HOME": str(tmp_path)}
    kwargs = json.dumps({"api_key": "4d2c9e71", "level": str(tmp_path / "level"), "has_key": "brass"})
    collect = ("collect", "locked:make", "--kwargs", kwargs, "--episodes", 1, "--out", "d", "--json")
    text = envaudit("data", *collect, cwd=tmp_path, variables=home).stdout + (tmp_path / "d" / ABOUT).read_text()
    assert "4d2c9e71" not in text and f"{tmp_path}/" not in text and "brass" in text
    run = envaudit("data", "replay", "d", cwd=tmp_path, variables=home)
    assert run.status == 2 and "ENVAUDIT_SECRET_API_KEY" in run.stderr + run.stdout
    given = {**home, "ENVAUDIT_SECRET_API_KEY": "4d2c9e71"}
    assert envaudit("data", "replay", "d", cwd=tmp_path, variables=given).status == 0


def test_minaris_metadata_loses_its_secrets():
    spec = {"id": "A-v0", "kwargs": {"token": "91b7f3aa", "size": 3}}
    about = fit_to_store({"minari": {"env_spec": json.dumps(spec), "code_permalink": "https://a:b5c6d7e8@example.org"}})
    assert "91b7f3aa" not in json.dumps(about) and "b5c6d7e8" not in json.dumps(about)
    assert json.loads(about["minari"]["env_spec"])["kwargs"]["size"] == 3


def test_an_episode_is_replayed_with_its_reset_options(tmp_path):
    env, options = gym.make("CartPole-v1"), {"low": 0.1, "high": 0.15}
    first, (second, reward, *_) = env.reset(seed=3, options=options)[0], env.step(0)
    rows = {"obs": [first], "new_obs": [second], "actions": [0], "rewards": [reward], "dones": [False], "seed": [3]}
    for name, more in (("d", {"reset_options": objects([options])}), ("without", {})):
        with JsonWriter(tmp_path / name) as writer:
            writer.write(SampleBatch({**rows, **more}))
    statuses = [
        data("replay", name, "CartPole-v1", "--out", f"{name}-out", cwd=tmp_path).status for name in ("d", "without")
    ]
    assert statuses == [0, 1]

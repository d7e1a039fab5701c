"""Real training. Each stack here gets torch, of which uv keeps one copy."""

import json
import shutil

import pytest
from harness import REPLAY, TESTS, ZOO, asv, audit, envaudit

from envaudit.offline import JsonReader, JsonWriter, SampleBatch
from envaudit.training.results import load_training

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("torch")]

CORE = ("--stack", "core", "--runtime", "venv")


def test_ppo_learns_cartpole_and_its_policy_needs_no_torch(tmp_path):
    quick = ("--seeds", 1, "--total-steps", 100_000, "--ppo", '{"batch_size": 256, "learning_rate": 0.001}')
    run = envaudit("train", "CartPole-v1", *CORE, *quick, "--out", "trained", cwd=tmp_path)
    training = load_training(tmp_path / "trained")
    found = {name: each.value for name, each in training.trials[0].measurements.items()}
    assert run.status == 0 and None not in found.values()
    assert found["final_reward"] >= 475 and found["evaluation_return"] >= 475
    assert found["startup_total_seconds"] > found["startup_imports_seconds"] + found["startup_launch_seconds"]
    played = audit("CartPole-v1", *CORE, *REPLAY, "--policy", "trained/seeds/0/policy.npz", cwd=tmp_path)
    assert played.status == 0 and played.rows["CartPole-v1"]["coverage"]["episodes_ended"] <= 6


def test_other_spaces(tmp_path):
    quick = ("--seeds", 1, "--total-steps", 4096, "--ppo", '{"n_steps": 32, "learning_rate": 0.001}')
    for name in ("Chooser", "Steerer"):
        assert (
            envaudit("train", f"guessing:{name}", "--path", ZOO, *CORE, *quick, "--out", name, cwd=tmp_path).status == 0
        )
        assert load_training(tmp_path / name).measurement("evaluation_return").value > 0.8


def test_stock_asv_trains_once_for_its_three_entries(tmp_path):
    folder = tmp_path / "checkout"
    shutil.copytree(TESTS.parent / "benchmarks", folder / "benchmarks")
    config = json.loads((TESTS.parent / "asv.conf.json").read_text())
    config["envaudit"].update(seeds=1, total_steps=2048)
    (folder / "asv.conf.json").write_text(json.dumps(config))
    asv("machine", "--yes", cwd=folder)
    asv("run", "--bench", "track_train", "1.4.0^!", cwd=folder)
    (file,) = folder.glob("results/asv/core/results/*/*-envaudit-venv.json")
    results = {name.split("track_")[1]: row[0] for name, row in json.loads(file.read_text())["results"].items()}
    # So short a training does not reach the threshold, which asv is to take as a failure.
    assert results["train_step_seconds"][0] > 0 and results["train_steps_to_threshold"] in (None, [None])


def trained(target, name, *arguments, cwd, stack="core"):
    run = envaudit("train", target, "--path", ZOO, "--stack", stack, "--seeds", 1, *arguments, "--out", name, cwd=cwd)
    assert run.status == 0, run.stdout + run.stderr
    return load_training(cwd / name)


def test_a_clone_of_a_trained_policy_scores_over_400(tmp_path):
    policy = TESTS / "data" / "policy-schema-1.npz"
    assert (
        envaudit(
            "data", "collect", "CartPole-v1", "--policy", policy, "--episodes", 10, "--out", "d", cwd=tmp_path
        ).status
        == 0
    )
    options = (
        "--algorithm",
        "bc",
        "--input",
        "d",
        "--evaluate",
        "is,wis,simulation",
        "--total-steps",
        150_000,
        "--batch-size",
        50_000,
    )
    training = trained("CartPole-v1", "clone", *options, cwd=tmp_path)
    assert training.measurement("evaluation_return").value > 400 and training.measurement("off_policy/wis").value > 50


def test_output_is_input_again_and_without_evaluation_has_no_return(tmp_path):
    live = trained(
        "guessing:Steerer", "live", "--output", "logdir", "--total-steps", 2500, "--batch-size", 250, cwd=tmp_path
    )
    (file,) = tmp_path.glob("live/seeds/0/output-*.json")
    batches = list(JsonReader(file))
    assert len(batches) == 2500 and live.measurement("evaluation_return").value > 0.8
    with JsonWriter(tmp_path / "bare") as writer:
        for batch in batches:
            writer.write(SampleBatch({name: batch[name] for name in batch.keys() - {"advantages", "value_targets"}}))
    offline = trained(
        "guessing:Steerer", "offline", "--input", "bare", "--output", "again", "--total-steps", 250, cwd=tmp_path
    )
    again = list(JsonReader(tmp_path / "again"))
    assert len(again) == 250 and all(batch["advantages"] == batch["rewards"].astype("f4") for batch in again)
    assert "not evaluated" in offline.measurement("final_reward").missing


def test_several_policies_learn_from_mixed_input(tmp_path):
    assert envaudit("data", "collect", "games:InTurn", "--path", ZOO, "--out", "d", cwd=tmp_path).status == 0
    mixed = ("--input", "d=0.1", "--input", "sampler=0.9", "--total-steps", 4000, "--batch-size", 200, "--gamma", 0)
    training = trained("games:InTurn", "mixed", *mixed, cwd=tmp_path, stack="pettingzoo")
    assert training.measurement("final_reward").value > 13  # of 15; at random it is 7.5
    assert sorted(path.name for path in tmp_path.glob("mixed/seeds/0/*.npz")) == ["policy-ann.npz", "policy-bob.npz"]

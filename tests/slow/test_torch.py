"""Real training. Each stack here gets torch, of which uv keeps one copy."""

import json
import shutil

import pytest
from harness import REPLAY, TESTS, ZOO, asv, audit, envaudit

from envaudit.store.training import load_training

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

"""Real training. Each stack here gets torch, of which uv keeps one copy."""

import pytest
from harness import REPLAY, ZOO, audit, envaudit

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
    quick = ("--seeds", 1, "--total-steps", 4096, "--ppo", '{"n_steps": 32, "learning_rate": 0.003}')
    for name in ("Chooser", "Steerer"):
        assert (
            envaudit("train", f"guessing:{name}", "--path", ZOO, *CORE, *quick, "--out", name, cwd=tmp_path).status == 0
        )
        assert load_training(tmp_path / name).measurement("evaluation_return").value > 0.8

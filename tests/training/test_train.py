"""`train` with a command of the user's, and saved policies. Nothing here needs torch."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from harness import REPLAY, audit, envaudit

from envaudit.core.errors import StackError
from envaudit.stacks import locks
from envaudit.training.results import load_training
from envaudit.worker.apis.farama import read_space
from envaudit.worker.policy import ArrayPolicy, flatten, layout_of, save_policy, width_of

SCRIPT = """
import sys, time
from tensorboardX import SummaryWriter
folder, seed = sys.argv[1], int(sys.argv[2])
with SummaryWriter(folder) as writer:
    for n in range(30):
        writer.add_scalar("charts/avg_episodic_return", min(500, 100 * n // (1 + seed)), 10 * n, time.time() + n)
sys.exit("it fell over" if sys.argv[3:] else 0)
"""


def train(*arguments, cwd):
    (cwd / "learn.py").write_text(SCRIPT)
    return envaudit("train", "CartPole-v1", "--out", "out", *arguments, cwd=cwd)


def test_a_command_that_fails_keeps_its_log_and_passes_nothing(tmp_path):
    command = ("--", "python", "learn.py", "{logdir}", "{seed}", "presets=fast")
    run = train("--seeds", 1, "--check-convergence", "--backend", "omniperf", *command, cwd=tmp_path)
    assert run.status == 2 and "it fell over" in run.stderr and load_training(run.out).trials[0].curve
    phases = json.loads(next(run.out.glob("benchmark_*")).read_text())
    assert (phases["benchmark_info"]["presets"], phases["train"]["Convergence Passed"]) == ("fast", 0)
    assert "holds a training already" in train(*command, cwd=tmp_path).stderr


def test_a_command_is_measured_by_its_log(tmp_path):
    command = ("--logs", "runs", "--", "python", "learn.py", "runs/{seed}", "{seed}")
    run = train("--seeds", 2, "--check-convergence", *command, cwd=tmp_path)
    training = load_training(run.out)
    assert (run.status, training.threshold) == (0, 475)
    assert training.measurement("train_steps_to_threshold").samples == (50, 100)
    assert training.measurement("train_step_seconds").value == pytest.approx(0.1, rel=0.2)
    assert training.measurement("startup_total_seconds").value > 0
    assert "the log has no" in training.measurement("startup_imports_seconds").missing


def test_seeds_that_miss_the_threshold_leave_no_median(tmp_path):
    run = train(
        "--seed",
        4,
        "--seeds",
        2,
        "--reward-threshold",
        490,
        "--",
        "python",
        "learn.py",
        "{logdir}",
        "{seed}",
        cwd=tmp_path,
    )
    assert run.status == 1 and "steps to threshold: none (490 was not reached (1 of 2 seeds))" in run.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["Acrobot-v1"], "a command goes after --"),
        (["--", "no-such-program"], "cannot be started"),
        (["--seeds", 1, "--", "true"], "wrote no TensorBoard log"),
    ],
)
def test_mistakes_are_named(arguments, words, tmp_path):
    run = train(*arguments, cwd=tmp_path)
    assert run.status == 2 and words in run.stderr


def test_observations_flatten_as_gymnasiums_do():
    inner = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)])
    space = spaces.Dict({"a": inner, "b": spaces.Box(-1, 1, (2, 2))}, seed=0)
    layout = json.loads(json.dumps(layout_of(read_space(spaces.Dict({**space.spaces, "mission": spaces.Text(5)})))))
    for value in (space.sample() for _ in range(20)):
        assert np.array_equal(flatten(layout, value), spaces.flatten(space, value))
    assert width_of(layout) == spaces.flatdim(space)


def test_a_saved_policy_plays_in_an_audit(tmp_path):
    env = gymnasium.make("CartPole-v1")
    about = {
        "observation": layout_of(read_space(env.observation_space)),
        "action": layout_of(read_space(env.action_space)),
        "activation": "Tanh",
    }
    save_policy(
        tmp_path / "p.npz", about, [(np.array([[0.1, 0.5, 5, 1]]), np.zeros(1)), (np.array([[-1], [1]]), np.zeros(2))]
    )
    assert ArrayPolicy(tmp_path / "p.npz")([0, 0, 1, 0], read_space(env.action_space)) == 1
    run = audit("CartPole-v1", "Acrobot-v1", "--policy", "p.npz", *REPLAY, cwd=tmp_path)
    assert run.rows["CartPole-v1"]["coverage"]["episodes_ended"] == 6  # each lasts its 500 steps
    assert run.status == 2 and "trained on other spaces" in run.stderr
    np.savez(tmp_path / "p.npz", about=np.array([{}]))
    with pytest.raises(ValueError, match="not a file that"):
        ArrayPolicy(tmp_path / "p.npz")


@pytest.mark.parametrize(("reachable", "version"), [(True, "2.0+cpu"), (False, "2.0")])
def test_the_cpu_build_is_taken_where_it_can_be_had(reachable, version, tmp_path, monkeypatch):
    def uv(*arguments, **_):
        if "cpu" in arguments and not reachable:
            raise StackError("no route")
        with open(arguments[-1], "w") as file:
            file.write(f"numpy==1.0\ntorch==2.0{'+cpu' * ('cpu' in arguments)}\n")

    for name in ("ENVAUDIT_TORCH", "UV_TORCH_BACKEND", "PATH"):
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("ENVAUDIT_CACHE", str(tmp_path))
    monkeypatch.setattr(locks, "pip", uv)
    lock = locks.with_torch("numpy==1.0\n", "mine", ())
    assert (locks.light_part(lock), locks.heavy_part(lock)) == ("numpy==1.0\n", f"torch=={version}\n")

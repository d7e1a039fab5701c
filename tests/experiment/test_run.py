import json
import os
import shutil
import subprocess
from pathlib import Path

import gymnasium
import pytest
from harness import COMMAND, ZOO, envaudit, eventually, git, json_lines, processes_marked

from envaudit.core.errors import UsageError
from envaudit.experiment.options import load_spec

PLANNER = """
import os, time
import numpy as np
def plan(observation, rng):
    while "ENVAUDIT_TEST_MARK" in os.environ and len(open("out/evidence.jsonl").readlines()) >= 7:
        time.sleep(0.05)
    return np.array([int(observation[2] + observation[3] > 0)] * 6)
"""
CHUNKS = """target = "CartPole-v1"
policy = "planner.py:plan"
seeds = 10
episode_steps = 100
success_return = 100
[[arm]]
name = "1"
chunk_length = 1
[[arm]]
name = "6"
chunk_length = 6
"""


def run(folder, out="out"):
    return envaudit("experiment", "run", "spec.toml", "--out", out, cwd=folder)


def outcomes(folder):
    rows = json_lines(folder / "evidence.jsonl")
    return sorted(({**row, "time": 0, "run": 0} for row in rows), key=lambda row: (row["arm"], row["seed"]))


def kill_when(condition, folder):
    variables = {**os.environ, "ENVAUDIT_TEST_MARK": str(folder)}
    command = [*COMMAND, "experiment", "run", "spec.toml", "--out", "out"]
    with subprocess.Popen(command, cwd=folder, env=variables, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: (folder / "out/evidence.jsonl").exists() and condition(outcomes(folder / "out")))
        finally:
            process.kill()
    eventually(lambda: not processes_marked(str(folder)))


def test_a_killed_run_resumes_to_an_unbroken_one(tmp_path):
    (tmp_path / "planner.py").write_text(PLANNER)
    (tmp_path / "spec.toml").write_text(CHUNKS)
    assert run(tmp_path, "whole").status == 1
    whole = outcomes(tmp_path / "whole")
    assert all(row["actions"] == row["return"] and row["success"] == (row["arm"] == "1") for row in whole)
    assert all(row["extra"]["predictions"] == -(-row["actions"] // row["chunk_length"]) for row in whole)
    kill_when(lambda rows: len(rows) >= 7, tmp_path)
    finished = (tmp_path / "out/evidence.jsonl").read_text()
    (tmp_path / "out/evidence.jsonl").write_text(finished + '{"schema": 1, "ti')
    refused = envaudit("experiment", "report", "out", cwd=tmp_path)
    assert refused.status == 2 and "is cut" in refused.stderr and "missing: the arm 6" in refused.stderr
    assert run(tmp_path).status == 1 and outcomes(tmp_path / "out") == whole
    assert (tmp_path / "out/evidence.jsonl").read_text().startswith(finished)
    reports = [json.loads((tmp_path / name / "experiment.json").read_text())["arms"] for name in ("out", "whole")]
    assert [arm["contrasts"] for arm in reports[0]] == [arm["contrasts"] for arm in reports[1]]
    (tmp_path / "planner.py").write_text(PLANNER + "# edited\n")
    assert "planner.py of the arm 1" in run(tmp_path).stderr


LOGGING = """
[[edit]]
file = "gymnasium/wrappers/common.py"
anchor = "            self.episode_count += 1\\n"
before = '''
            from envaudit.hooks import record_episode
            record_episode(phase="evaluation", seed=self.np_random_seed, success=truncated,
                           episode_return=self.episode_returns, actions=self.episode_lengths)
'''
"""
NARROW = """
[[edit]]
file = "gymnasium/envs/classic_control/cartpole.py"
anchor = "        terminated = bool(\\n"
before = "        self.theta_threshold_radians = 0.05\\n"
"""
EVALUATE = """
import os, sys, time
import gymnasium as gym
env = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"))
for seed in map(int, sys.argv[1].split(",")):
    while seed == 5 and os.path.exists(os.environ["FOLDER"] + "/gate"):
        time.sleep(0.05)
    env.reset(seed=seed)
    while not any(env.step(1)[2:4]):
        pass
"""


def test_gymnasiums_own_source_is_instrumented_run_and_reported(tmp_path):
    repo = tmp_path / "upstream"
    unused = shutil.ignore_patterns("__pycache__", "assets", "img", "font", "mujoco", "box2d")
    shutil.copytree(Path(gymnasium.__file__).parent, repo / "gymnasium", ignore=unused)
    (repo / "evaluate.py").write_text(EVALUATE)
    for words in (["init"], ["add", "--all"], ["commit", "--message", "Upstream"]):
        git(repo, *words)
    (tmp_path / "log.toml").write_text(LOGGING)
    (tmp_path / "narrow.toml").write_text(LOGGING + NARROW)
    arms = "".join(f'[[arm]]\nname = "{name}"\npatch = "{name}.toml"\n' for name in ("log", "narrow"))
    head = f'repo = "upstream"\nseeds = 12\ncommand = "python evaluate.py {{seeds}}"\nvariables.FOLDER = "{tmp_path}"\n'
    (tmp_path / "spec.toml").write_text(head + arms)
    (tmp_path / "gate").touch()
    kill_when(lambda rows: len(rows) == 5, tmp_path)
    (tmp_path / "gate").unlink()
    done = run(tmp_path)
    assert done.status == 1 and "worse" in done.stdout, done.stderr
    rows = outcomes(done.out)
    assert [(row["arm"], row["seed"]) for row in rows] == [(arm, n) for arm in ("log", "narrow") for n in range(12)]
    assert {row["commit"] for row in rows} == {git(repo, "rev-parse", "HEAD")} and len({r["patch"] for r in rows}) == 2
    assert len(git(repo, "worktree", "list").splitlines()) == 1 and not git(repo, "status", "--porcelain")
    assert not (done.out / "envaudit-worktrees").exists()


@pytest.mark.parametrize(
    ("arm", "words"),
    [
        ('target = "painted:dies"', "has an error at seed"),
        ('policy = "planner.py:plan"\nchunk_length = 7', "from 1 to the 6 actions"),
        ('command = ["python", "-c", "pass", "{seed}"]', "missing: the arm b has no row for seed 0, 1"),
        ('command = ["python", "-c", "1 / 0"]', "ZeroDivisionError"),
    ],
)
def test_what_goes_wrong_is_never_a_pass(arm, words, tmp_path):
    (tmp_path / "planner.py").write_text(PLANNER)
    head = f'path = "{ZOO}"\nseeds = 4\ntarget = "CartPole-v1"\n[[arm]]\nname = "a"\n[[arm]]\nname = "b"\n'
    (tmp_path / "spec.toml").write_text(head + arm)
    done = run(tmp_path)
    assert done.status == 2 and words in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("seeds = 10", "seeds = [1, 1]", "listed twice"),
        ("seeds = 10", "seed = 10", "Did you mean seeds"),
        ('name = "6"', 'name = "1"', "two arms are named 1"),
        ("chunk_length = 6", "chunk_length = 0", "from 1 up"),
        ("chunk_length = 6", 'chunk_length = "6"', "whole number"),
        ("seeds = 10", "seeds = 10\nmargin = -1", "margin"),
    ],
)
def test_a_faulty_spec_is_refused(old, new, words, tmp_path):
    (tmp_path / "spec.toml").write_text(CHUNKS.replace(old, new))
    with pytest.raises(UsageError, match=words):
        load_spec(tmp_path / "spec.toml")


BALANCE = "def act(observation):\n    return int(observation[2] + observation[3] > 0)\n"
TWO = '[[arm]]\nname = "a"\n[[arm]]\nname = "b"\n'


@pytest.mark.parametrize("naming", ['policy = "lib/pol.py:act"', 'policy = "pol:act"\npath = "lib"'])
def test_a_patch_holds_for_the_files_and_folders_that_an_arm_names(naming, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/pol.py").write_text(BALANCE)
    (tmp_path / "flip.toml").write_text('[[edit]]\nfile = "lib/pol.py"\nanchor = "> 0"\nreplace = "< 0"\n')
    (tmp_path / "spec.toml").write_text(f'target = "CartPole-v1"\nseeds = 10\n{naming}\n{TWO}patch = "flip.toml"\n')
    for words in (["init"], ["add", "--all"], ["commit", "--message", "Start"]):
        git(tmp_path, *words)
    assert run(tmp_path).status == 1
    assert envaudit("experiment", "report", "out", "--baseline", "c", cwd=tmp_path).status == 2
    assert (tmp_path / "out/experiment.json").exists()
    (tmp_path / "lib/pol.py").write_text(BALANCE + "# edited\n")
    assert "lib/pol.py of the arm a" in run(tmp_path).stderr


def test_a_key_that_no_info_has_and_a_cut_episode_are_named(tmp_path):
    head = 'target = "CartPole-v1"\nseeds = 2\nepisode_steps = 3\nsuccess_key = "sucess"\n'
    (tmp_path / "spec.toml").write_text(head + TWO)
    done = run(tmp_path)
    assert "has the success_key sucess" in done.stdout and "cut 2 episodes short" in done.stdout
    (tmp_path / "spec.toml").write_text(f'metric = "success"\n{head}{TWO}[[arm]]\nname = "c"\ntarget = "CartPole-v0"')
    done = run(tmp_path)
    assert done.status == 2 and "has the success_key sucess" in done.stderr


def test_a_command_may_have_other_phases_and_outputs_and_is_held_to_its_inputs(tmp_path):
    (tmp_path / "main.py").write_text(
        "import sys\nfrom envaudit.hooks import record_episode as record\nopen('log.txt', 'a').write('.')\n"
        "record(phase='training', seed=None)\nrecord(phase='evaluation', seed=int(sys.argv[1]), episode_return=1)\n"
    )
    head = (
        'seeds = 2\nphase = "evaluation"\nchunk_length = 5\ncommand = "python main.py {seed} log.txt --in={arm}.pt"\n'
    )
    (tmp_path / "spec.toml").write_text(head + TWO)
    (tmp_path / "b.pt").write_text("weights")
    assert (run(tmp_path).status, run(tmp_path).status, (tmp_path / "log.txt").read_text()) == (0, 0, "....")
    (tmp_path / "b.pt").write_text("other weights")
    assert "b.pt of the arm b" in run(tmp_path).stderr


@pytest.mark.parametrize("naming", ['policy = "lib/main.py:act"', 'command = "python lib/main.py {seed}"'])
def test_a_run_is_not_resumed_after_an_edit_to_what_its_code_imports(naming, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/helper.py").write_text(BALANCE)
    (tmp_path / "lib/main.py").write_text(
        "import sys\nfrom helper import act\nif __name__ == '__main__':\n"
        "    from envaudit.hooks import record_episode\n"
        "    record_episode(phase='evaluation', seed=int(sys.argv[1]), success=True, episode_return=1, actions=1)\n"
    )
    (tmp_path / "spec.toml").write_text(f'target = "CartPole-v1"\nseeds = 2\n{naming}\n{TWO}')
    first = run(tmp_path)
    before = outcomes(first.out)
    (tmp_path / "lib/plots.py").write_text("import helper")
    assert len(before) == 4 and run(tmp_path).status == first.status != 2
    (tmp_path / "lib/helper.py").write_text(BALANCE.replace(">", "<"))
    refused = run(tmp_path)
    assert refused.status == 2 and "lib/helper.py of the arm a" in refused.stderr and outcomes(first.out) == before

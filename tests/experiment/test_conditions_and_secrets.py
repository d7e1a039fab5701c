"""An experiment answers from no earlier edit, takes nothing of the user's, and stores no secret."""

import json
from pathlib import Path

import pytest
from harness import envaudit, git, json_lines

from envaudit.experiment.options import secrets_of, without_values

TWO = '[[arm]]\nname = "a"\n[[arm]]\nname = "b"\n'
RECORD = "import os, sys\nfrom envaudit.hooks import record_episode\n"
SECRET = "FAKEsecret123"


def run(folder, out="out", **variables):
    return envaudit("experiment", "run", "spec.toml", "--out", out, cwd=folder, variables=variables)


def test_what_a_shell_script_and_its_python_read_is_held(tmp_path):
    (tmp_path / "run.sh").write_text('PYTHONPATH="lib:$PYTHONPATH" python -m evaluate "$1" "$(cat bonus.txt)"\n')
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/evaluate.py").write_text(
        RECORD + "total = float(sys.argv[2]) + float(open(os.environ['ENVAUDIT_ARM'] + '.pt').read())\n"
        "for seed in sys.argv[1].split(','):\n    record_episode(phase='test', seed=int(seed), episode_return=total)\n"
    )
    for name in ("bonus.txt", "a.pt", "b.pt", "unused.pt"):
        (tmp_path / name).write_text("1")
    (tmp_path / "spec.toml").write_text(f'seeds = 2\ncommand = "sh run.sh {{seeds}}"\n{TWO}')
    assert run(tmp_path).status == 0
    (tmp_path / "unused.pt").write_text("2")
    (tmp_path / "spec.toml").write_text(f'seeds = 3\ncommand = "sh run.sh {{seeds}}"\n{TWO}')
    assert run(tmp_path).status == 0 and len(json_lines(tmp_path / "out/evidence.jsonl")) == 6
    for name in ("bonus.txt", "run.sh", "lib/evaluate.py", "b.pt"):
        before = (tmp_path / name).read_text()
        (tmp_path / name).write_text(before + "\n")
        refused = run(tmp_path)
        assert refused.status == 2 and f"{name} of the arm b" in refused.stderr, refused.stderr
        (tmp_path / name).write_text(before)


def test_the_rows_of_a_command_that_died_are_held_to_what_came_before_them(tmp_path):
    (tmp_path / "main.py").write_text(
        RECORD + "for seed in (0, 1):\n"
        "    record_episode(phase='test', seed=seed, episode_return=float(open(f'level{seed}.txt').read()))\n"
    )
    (tmp_path / "spec.toml").write_text(f'seeds = 2\ncommand = "python main.py"\n{TWO}')
    (tmp_path / "level0.txt").write_text("1")
    assert "level1.txt" in run(tmp_path).stderr
    for name in ("level0.txt", "level1.txt"):
        (tmp_path / name).write_text("22")
    assert "changed: level0.txt of the arm a. Give" in run(tmp_path).stderr


def test_a_table_that_all_arms_add_to_is_no_edit_until_the_user_changes_it(tmp_path):
    (tmp_path / "main.py").write_text(
        RECORD + "rows = open('table.txt').read()\nwith open('table.txt', 'w') as file:\n    file.write(rows + '.')\n"
        "record_episode(phase='test', seed=int(sys.argv[1]), episode_return=1)\n"
    )
    (tmp_path / "table.txt").touch()
    (tmp_path / "spec.toml").write_text(f'seeds = 2\ncommand = "python main.py {{seed}}"\n{TWO}')
    assert [run(tmp_path).status for _ in range(2)] == [0, 0]
    (tmp_path / "table.txt").write_text("other")
    assert "table.txt of the arm a" in run(tmp_path).stderr


def test_the_users_worktrees_and_files_are_left_alone(tmp_path):
    (tmp_path / "spec.toml").write_text(f'seeds = 2\ntarget = "CartPole-v1"\nrev = "HEAD"\n{TWO}')
    for words in (["init"], ["add", "--all"], ["commit", "--message", "Start"], ["worktree", "add", "worktrees/1-a"]):
        git(tmp_path, *words)
    theirs = ["worktrees/1-a/notes.txt", "worktrees/.gitignore", "outputs/plot.txt", "site/experiments/index.html"]
    for name in (*theirs, "summary.md"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("a week of work")
    refused = run(tmp_path, ".")
    assert refused.status == 2 and "summary.md" in refused.stderr and not (tmp_path / "plan.json").exists()
    (tmp_path / "summary.md").unlink()
    assert [run(tmp_path, ".").status for _ in range(2)] == [0, 0]
    assert all((tmp_path / name).read_text() == "a week of work" for name in theirs)
    assert len(git(tmp_path, "worktree", "list").splitlines()) == 2 and not (tmp_path / "envaudit-worktrees").exists()


def test_secrets_reach_the_arms_and_nothing_that_is_stored(tmp_path):
    (tmp_path / "main.py").write_text(
        RECORD + "key = os.environ['WANDB_API_KEY']\nprint(key, sys.argv, os.path.expanduser('~/data'))\n"
        "record_episode(phase='rollout', seed=int(sys.argv[1]), episode_return=len(key + sys.argv[3]), argv=sys.argv)\n"
    )
    (tmp_path / "locked.py").write_text(
        "import gymnasium as gym\ndef make(api_key, has_key):\n"
        "    assert api_key.startswith('FAKE')\n    return gym.make('CartPole-v1')\n"
    )
    spec = """seeds = {seeds}
[[arm]]
name = "command"
command = "python main.py {{seed}} --token {secret}A"
variables = {{ WANDB_API_KEY = "{secret}B", LEVEL = "hard" }}
[[arm]]
name = "rollout"
target = "locked:make"
kwargs = {{ api_key = "{secret}C", has_key = true }}
"""
    for seeds, secret in ((2, SECRET), (3, SECRET + "new")):
        (tmp_path / "spec.toml").write_text(spec.format(seeds=seeds, secret=secret))
        done = run(tmp_path, HOME=str(tmp_path / "alice"))
        assert done.status == 0, done.stderr
    stored = b"".join(path.read_bytes() for path in done.out.rglob("*") if path.is_file())
    assert b"FAKE" not in stored and b"alice" not in stored and "FAKE" not in done.stdout + done.stderr
    rows = json_lines(done.out / "evidence.jsonl")
    assert [row["return"] for row in rows if row["arm"] == "command"] == [28, 28, 34]
    command, rollout = (arm["asked"] for arm in json.loads((done.out / "plan.json").read_text())["arms"])
    assert command["variables"]["LEVEL"] == "hard" and rollout["kwargs"]["has_key"] is True


def keys(**given):
    return {"stack": None, "command": [], "variables": {}, "kwargs": {}, **given}


@pytest.mark.parametrize(
    "given",
    [
        {"command": ["run", f"--api-key={SECRET}"]},
        {"command": ["run", "--password", f"{SECRET} and more"]},
        {"command": ["env", f"HF_TOKEN={SECRET}", "run"]},
        {"command": ["run", f"logger.wandb.api_key={SECRET}"]},
        {"command": ["sh", "-c", f"run --token '{SECRET}' --lr 3"]},
        {"command": ["curl", "-H", f"Authorization: Bearer {SECRET}"]},
        {"command": ["run", f'{{"secret": "{SECRET}"}}']},
        {"command": ["run", f"https://me:{SECRET}@example.org/model"]},
        {"variables": {"DATABASE": f"postgres://me:{SECRET}@example.org/runs"}},
        {"kwargs": {"server": {"password": SECRET}}},
    ],
)
def test_a_secret_is_found_wherever_an_arm_has_it(given):
    stored = without_values(keys(**given))
    assert SECRET not in str(stored) and without_values(stored) == stored
    assert any(SECRET in secret for secret in secrets_of(keys(**given)))


def test_the_login_of_a_stack_is_hidden_and_ordinary_keys_are_not():
    stack = without_values(keys(stack=f"toy@https://me:{SECRET}@example.org/toy.whl"))["stack"]
    assert stack == "toy@https://****@example.org/toy.whl"
    plain = keys(
        command=["run", "--max-token", "512", "--tokenizer=small", "--auth", "--key", "left", "https://example.org/a"],
        variables={"CUDA_VISIBLE_DEVICES": "0", "TOKENIZERS_PARALLELISM": "false"},
        kwargs={"has_key": True},
    )
    assert without_values(plain) == plain


def test_the_home_folder_is_not_stored_and_another_file_there_is_another_key():
    def stored(name):
        path = str(Path.home() / name)
        return without_values(keys(command=["run", path], kwargs={"level": path}))

    assert f"{Path.home()}/" not in str(stored("a.txt")) and without_values(stored("a.txt")) == stored("a.txt")
    assert all(stored("a.txt")[key] != stored("b.txt")[key] for key in ("command", "kwargs"))

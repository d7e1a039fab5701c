import csv
import json
import os
import subprocess
import sys

import pytest
from harness import COMMAND, TESTS, ZOO, audit, envaudit, outcome_of

PROBE = ("--phases", "probe")
FORMS = ["mine.py:make", "mine:make", "faultzoo:Zoo/Case02-v0", "CartPole-v0", "FrozenLake*"]
WATCHED_HOST = """import atexit, pathlib, sys
from envaudit.cli.main import main
atexit.register(lambda: pathlib.Path("modules.txt").write_text(" ".join(sys.modules)))
main()
"""


def watched_audit(*arguments, cwd, variables=None):
    """In a new interpreter, which leaves the names of its modules in `modules.txt`."""
    command = [sys.executable, "-c", WATCHED_HOST, "audit", "--path", ZOO, "--out", "out", *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, env={**os.environ, **(variables or {})})
    return outcome_of(done.returncode, done.stdout, done.stderr, cwd)


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    return watched_audit("CartPole-v1", "--json", cwd=tmp_path_factory.mktemp("cartpole"), variables={"PATH": ""})


@pytest.fixture(scope="module")
def each_form(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    (folder / "mine.py").write_text("from faultzoo import Flock as make\n")
    return watched_audit(*FORMS, "--phases", "probe,check", cwd=folder)


def test_json_is_all_that_is_printed(cartpole):
    assert cartpole.status == 0 and json.loads(cartpole.stdout) == cartpole.results


def test_a_row_holds_what_the_contract_names(cartpole):
    row = cartpole.rows["CartPole-v1"]
    assert (row["verdict"], row["runtime"], row["image_id"], row["findings"]) == ("identical", "venv", None, [])
    assert row["check"]["status"] == "warnings" and "infinity" in row["check"]["detail"]
    described = row["description"]
    assert (described["package"], described["max_episode_steps"]) == ("gymnasium", 500)
    assert described["action_space"] == "Discrete(2)" and "MIT" in described["licence"]
    counts = [row["measurements"][f"{call}_instructions"] for call in ("step", "reset", "make")]
    taken = [measurement for measurement in row["measurements"].values() if measurement not in counts]
    assert len(taken) == 6 and all(list(count) == ["missing"] for count in counts)  # no counter here
    for measurement in taken:
        assert measurement["value"] == sorted(measurement["samples"])[1] > 0 and len(measurement["samples"]) == 3


def test_provenance_is_real(cartpole):
    import gymnasium

    (stack,) = cartpole.results["meta"]["stacks"]
    assert stack["packages"]["gymnasium"] == gymnasium.__version__ and stack["python"] == sys.version.split()[0]


def test_the_table_and_the_log(cartpole):
    with (cartpole.out / "results.csv").open(newline="") as file:
        (line,) = csv.DictReader(file)
    with (TESTS / "data" / "reference-results.csv").open(newline="") as file:
        reference = next(row for row in csv.DictReader(file) if row["id"] == "CartPole-v1")
    same = ("family", "package", "check", "replay", "reset_restore", "status", "error")
    assert [line[column] for column in same] == [reference[column] for column in same]
    assert list(line).index("verdict") == 20
    phases = {line.split("\t")[2].split()[0] for line in (cartpole.out / "run-log.txt").read_text().splitlines()}
    assert {"list", "probe", "check", "gen", "replay", "perf"} <= phases


def test_the_host_imports_no_environment_package(cartpole, each_form):
    for run in (cartpole, each_form):
        modules = set((run.out.parent / "modules.txt").read_text().split())
        assert "envaudit.audit.runner" in modules
        assert not modules & {"gymnasium", "pettingzoo", "torch", "faultzoo", "mine"}


def test_each_form_of_target_keeps_its_spelling(each_form):
    run = each_form
    assert list(run.rows) == [*FORMS[:4], "FrozenLake-v1", "FrozenLake8x8-v1"]
    assert (run.rows["mine:make"]["description"]["agents"], run.rows["mine:make"]["check"]["status"]) == (8, "pass")
    assert run.rows["CartPole-v0"]["measurements"]["reset_seconds"] == {"missing": "the perf phase was not asked for"}
    assert "Nothing was replayed" in run.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["CartPol-v1"], "Did you mean CartPole-v1"),
        (["CartPole-v1", "Nothing*"], "no environment matches Nothing*"),
        (["MiniGrid-Empty-5x5-v0", "--stack", sys.executable], "--stack minigrid"),
        (["absent:make"], "Is its module installed"),
        (["absent.py:make"], "there is no file absent.py"),
        (["CartPole-v1", "mishaps:Helthy", *PROBE], "Did you mean Healthy"),
        (["mishaps:not_an_environment", *PROBE], "gave a int"),
        (["mishaps:NeedsSize", "--exit-zero"], "no environment could be run"),
        (["CartPole-v1", "--import", "absent"], "No module named 'absent'"),
        (["CartPole-v1", "--phases", "repaly"], "Did you mean replay"),
        (["CartPole-v1", "--kwargs", "{size: 1}"], "JSON object"),
        (["CartPole-v1", "--kwargs", '{"a":' * 99 + "1" + "}" * 99], "nested more than"),
        (["CartPole-v1", "--timeout", "0"], "--timeout must be"),
        (["CartPole-v1", "--workers", "0"], "--workers must be"),
        (["--venvs", "."], "holds no family"),
        (["--resume"], "no run to resume"),
    ],
)
def test_what_cannot_be_judged_exits_with_2_and_says_why(tmp_path, arguments, words):
    run = audit(*arguments, cwd=tmp_path)
    assert run.status == 2 and words in run.stderr


@pytest.mark.parametrize(("flags", "status"), [([], 1), (["--exit-zero"], 0)])
def test_a_finding_fails_unless_told_not_to(tmp_path, flags, status):
    run = audit("mishaps:BrokenImport", *flags, cwd=tmp_path)
    assert run.status == status and run.stdout.startswith("mishaps:BrokenImport  crashed")


def test_a_reader_that_goes_away_changes_nothing(tmp_path):
    command = [*COMMAND, "audit", "CartPole-v1", *PROBE]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert process.returncode == 0


def test_prepared_virtual_environments_are_used_as_families(tmp_path):
    (tmp_path / "venvs").mkdir()
    (tmp_path / "venvs" / "core").symlink_to(sys.prefix)
    run = envaudit("list", "--venvs", "venvs", "--limit", 2, "--json", cwd=tmp_path)
    expected = [{"id": name, "stack": "core", "group": "classic_control"} for name in ("CartPole-v1", "MountainCar-v0")]
    assert json.loads(run.stdout)["environments"] == expected


def test_help_imports_nothing_heavy():
    code = "import sys, envaudit.cli.main; print(*{'numpy', 'rich', 'docker', 'gymnasium'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""

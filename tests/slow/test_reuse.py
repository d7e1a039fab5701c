"""A rerun takes an earlier verdict only where nothing that it can depend on has changed."""

import pytest
from harness import PROJECT, envaudit

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("reuse")]
WALKER = """
import os, time
import gymnasium as gym
def make(level=None, hangs=False, lacks_library=False):
    assert not lacks_library
    time.sleep(600 * hangs)
    return gym.make("CartPole-v1")
def levelled(token=None):
    size = int(open("levels/size.txt").read()) if os.path.exists("levels/size.txt") else 1
    return gym.wrappers.TransformReward(make(), lambda reward: 1 // size // len(token or "."))
class Lazy(gym.Wrapper):
    def __init__(self):
        super().__init__(make())
    def step(self, action):
        try:
            import tweak
        except ImportError:
            pass
        return self.env.step(action)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walker")
    (folder / "pyproject.toml").write_text(PROJECT)
    (folder / "walker.py").write_text(WALKER)
    return folder


@pytest.fixture
def run(project, tmp_path):
    def run(*arguments, command=("audit", "--stack", project), **variables):
        variables = {
            "ENVAUDIT_FRESH": "",
            "ENVAUDIT_CACHE": str(project.parent / "cache"),
            "CASE": str(tmp_path),
            **variables,
        }
        return envaudit(*command, "--runtime", "venv", "--out", "out", *arguments, cwd=tmp_path, variables=variables)

    return run


def reused(done):
    (row,) = done.rows.values()
    assert bool(row.get("reused")) == ("Reused 1 verdict" in done.stdout)
    return bool(row.get("reused"))


def test_verdicts_are_reused_and_timings_are_not(run, project):
    asked = ("walker:make", "--phases", "replay")
    first = (done := run(*asked)).rows["walker:make"]
    assert "\treplay" in (done.out / "run-log.txt").read_text()
    (trace,) = run(*asked).out.glob("traces/*")
    second = run("walker:make", "--phases", "replay,perf")
    row = second.rows["walker:make"]
    assert reused(second) and trace.exists() and row["replay"] == first["replay"]
    log = (second.out / "run-log.txt").read_text()
    assert "\tperf\t" in log and "\treplay" not in log
    assert "missing" in run(*asked).rows["walker:make"]["measurements"]["step_seconds"]
    others = [("--fresh",), ("--tolerance", 1), ("--kwargs", '{"level": 1}'), ("--phases", "aliasing")]
    assert not any(reused(run(*asked, *each)) for each in others)
    assert not reused(run(*asked, TERMINAL_REWARD="5"))
    (project / "walker.py").write_text(WALKER + "# edited\n")
    assert not reused(run(*asked))


@pytest.mark.parametrize(
    "arguments",
    [
        ("loose:make",),
        ("loose.py:make",),
        ("walker:Lazy",),
        ("walker:make", "--policy", "loose:act"),
        ("walker:make", "--import", "loose"),
        ("walker:make", "--kwargs", '{"level": "maze"}'),
        ("walker:make", "--kwargs", '{"hangs": true}', "--timeout", 1),
        ("walker:make", "--kwargs", '{"lacks_library": true}'),
    ],
    ids=lambda arguments: " ".join(map(str, arguments)),
)
def test_what_can_be_edited_or_came_by_chance_is_not(arguments, run, tmp_path):
    (tmp_path / "loose.py").write_text("from walker import make\ndef act(observation):\n    return 0\n")
    for name in ("tweak.py", "maze.txt"):
        (tmp_path / name).touch()
    assert not any(reused(run(*arguments, "--phases", "gen")) for _ in range(2))


def test_a_target_that_was_not_there_is_sought_again(run, tmp_path):
    assert run("envs.cart:make", "--phases", "probe").status == 2
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs/cart.py").write_text("from walker import make")
    assert run("envs.cart:make", "--phases", "probe").status == 0


@pytest.mark.parametrize("runtime", ["venv", "docker"])
def test_a_data_file_that_comes_or_changes_is_noticed(runtime, run, tmp_path):
    asked, size = ("walker:levelled", "--phases", "gen", "--runtime", runtime), tmp_path / "levels/size.txt"
    size.parent.mkdir()
    assert [reused(run(*asked)) for _ in range(2)] == [False, True]
    size.write_text("5")
    assert not reused(run(*asked))
    (tmp_path / "plots.py").touch()
    assert reused(run(*asked))
    size.write_text("0")
    assert run(*asked).rows["walker:levelled"]["verdict"] == "crashed"


def test_another_secret_is_another_question(run):
    tokens = ("FAKEfirst", "FAKEfirst", "FAKEsecond")
    runs = (run("walker:levelled", "--phases", "probe", "--kwargs", f'{{"token": "{token}"}}') for token in tokens)
    assert list(map(reused, runs)) == [False, True, False]


def test_an_interpreter_is_not(run):
    assert not any(reused(run("CartPole-v1", "--phases", "probe", command=["audit"])) for _ in range(2))


def test_a_comparison_reuses_behaviour(run, project):
    first, second = (run("walker:make", "--phases", "replay", command=("compare", project, project)) for _ in range(2))
    assert "Reused" not in first.stdout and "Reused 1 verdict" in second.stdout
    assert second.pairings["walker:make"]["behaviour"]["verdict"] == "same"

"""One real environment of each further API, and real ports against Gymnasium's environments."""

import json

import pytest
from harness import REPLAY, TESTS, audit, compare, envaudit

from envaudit.stacks.spec import shipped_families

pytestmark = pytest.mark.slow
VENV = ("--runtime", "venv")
HOOKS = TESTS.parent / "examples" / "ports.py"
BRIEF = ("--phases", "reuse,aliasing", "--budget", 0.1)


@pytest.mark.parametrize(
    ("stack", "target", "api"),
    [
        ("gym==0.26.2 numpy==1.26.4", "gym/CartPole-v1", "gym"),
        ("gym==0.23.1 numpy==1.26.4 pygame==2.6.1", "gym/CartPole-v1", "old-gym"),
        ("dm", "dm_control/cartpole-swingup", "dm_env"),
        ("envpool", "envpool/CartPole-v1", "envpool"),
        ("jax", "gymnax/CartPole-v1", "gymnax"),
        ("jax", "jumanji/Maze-v0", "jumanji"),
        ("jax", "pgx/kuhn_poker", "pgx"),
        ("open-spiel==2.0.2", "open_spiel/leduc_poker", "open_spiel"),
    ],
)
def test_a_healthy_one_replays(stack, target, api, tmp_path):
    row = audit(target, "--stack", stack, *VENV, *BRIEF, cwd=tmp_path).rows[target]
    assert (row["verdict"], row["description"]["api"], row["coverage"]["steps"]) == ("identical", api, 3000)
    assert len(set(row["replay"]["digests"].values())) == 3


@pytest.mark.xdist_group("torch")
def test_a_vec_env_of_stable_baselines(tmp_path):
    (tmp_path / "vectors.py").write_text(
        "import gymnasium\nfrom stable_baselines3.common.vec_env import DummyVecEnv\n"
        "def make():\n    return DummyVecEnv([lambda: gymnasium.make('CartPole-v1')] * 2)\n"
    )
    stack = " ".join(
        line for line in (TESTS.parent / "images/training.txt").read_text().splitlines() if line[:1].isalpha()
    )
    row = audit("vectors:make", "--stack", stack, *VENV, *REPLAY, cwd=tmp_path).rows["vectors:make"]
    assert (row["verdict"], row["description"]["api"]) == ("identical", "sb3-vec")


def test_textarena_keeps_the_text_of_earlier_episodes(tmp_path):
    target = "textarena/TicTacToe-v0"
    row = audit(target, "--stack", "textarena==0.7.4", *VENV, *BRIEF, cwd=tmp_path).rows[target]
    assert [(found["cause"], bool(found["reproducer"])) for found in row["findings"]] == [("state-leak", True)]
    assert row["coverage"]["accepted_actions"] == 3000


@pytest.mark.parametrize("family", ["jax", "dm", "envpool"])
def test_a_family_lists_its_catalogue(family, tmp_path):
    rows = json.loads(envaudit("list", "--json", "--stack", family, *VENV, cwd=tmp_path).stdout)["environments"]
    known = shipped_families()[family]
    assert set(known.standard) <= {row["id"] for row in rows} <= set(known.known_ids())


def held(library, name, *more, cwd):
    family = "jax" if library == "gymnax" else library
    port = ("--port", f"{library}/{name}-v1", "--copy-state", f"{HOOKS}:{name.lower()}")
    return compare("core", family, f"{name}-v1", *port, *VENV, *REPLAY, *more, cwd=cwd).pairings[f"{name}-v1"][
        "behaviour"
    ]


@pytest.mark.parametrize("name", ["CartPole", "Acrobot", "Pendulum"])
@pytest.mark.parametrize("library", ["gymnax", "envpool"])
def test_the_ports_in_the_docs(library, name, tmp_path):
    """EnvPool's pendulum turns by its speed before that is clipped."""
    expected = "changed" if (library, name) == ("envpool", "Pendulum") else "rounding"
    assert held(library, name, cwd=tmp_path)["verdict"] == expected


def test_a_constant_that_is_off_by_a_thousandth(tmp_path):
    (tmp_path / "heavy.py").write_text(
        "import gymnax\ndef make():\n"
        "    env, params = gymnax.make('CartPole-v1')\n    return env, params.replace(gravity=9.81)\n"
    )
    behaviour = held("gymnax", "CartPole", "--port", "heavy:make", cwd=tmp_path)
    assert (behaviour["verdict"], behaviour["step"], behaviour["field"]) == ("changed", 1, "observation[3]")

"""Each further API, with a planted fault and a healthy twin. tests/slow/test_other_apis.py has the real libraries."""

import json
import subprocess
import sys
import venv

import pytest
from harness import REPLAY, ZOO, audit, envaudit, run_reproducer
from hypothesis import given
from hypothesis import strategies as st

from envaudit.core.errors import UsageError
from envaudit.core.seeding import arguments_of, checked_seeding, making_with
from envaudit.worker.apis.textarena import offered_in

APIS = {
    "OldGym": ("old-gym", "make(seed=SEED)"),
    "OldGymWithMethod": ("old-gym", "env.seed(SEED)"),
    "gymnax": ("gymnax", ""),
    "Jumanji": ("jumanji", ""),
    "Pgx": ("pgx", ""),
    "EnvPool": ("envpool", "make(seed=SEED)"),
    "VecEnv": ("sb3-vec", ""),
    "OpenSpiel": ("open_spiel", ""),
    "TextArena": ("textarena", ""),
}
CHANGING = ("gymnax", "VecEnv", "TextArena")


def spelled(*names):
    return [f"otherapis:{name}" for name in names]


def fault(kind, **more):
    return "--kwargs", json.dumps({"fault": kind, **more})


def test_the_healthy_ones_pass_and_say_what_has_no_meaning(tmp_path):
    run = audit(*spelled(*APIS), "--phases", "reuse,siblings,aliasing,copies,rendering", "--budget", 0.1, cwd=tmp_path)
    for name, row in zip(APIS, run.rows.values(), strict=True):
        about, coverage = row["description"], row["coverage"]
        assert (row["verdict"], about["api"], about.get("seeding", "")) == ("identical", *APIS[name]), name
        assert coverage["steps"] == 3000 and coverage["episodes_ended"] >= 300, name
        has_no_reuse = name in ("OldGym", "gymnax", "Jumanji", "Pgx", "EnvPool")
        assert ("reuse" in coverage.get("needless", ()), coverage["reuse_seeds"] is None) == (has_no_reuse,) * 2, name
        assert "rendering" in coverage["skipped"] and "rendering" not in row["phases"], name
        assert "copy-differs" not in [note["kind"] for note in row["notes"]], name
    assert run.rows["otherapis:TextArena"]["coverage"]["accepted_actions"] == 3000


def test_a_planted_fault_is_found_at_its_step_and_its_reproducer_shows_it(tmp_path):
    run = audit(*spelled(*APIS), *fault("chance"), *REPLAY, cwd=tmp_path)
    for name, row in run.rows.items():
        (finding,) = row["findings"]
        assert (finding["kind"], finding["cause"], finding["step"]) == ("diverged", "global-python-rng", 4), name
        assert "envaudit." not in (run.out / finding["reproducer"]).read_text()
    script = run.out / run.rows["otherapis:EnvPool"]["findings"][0]["reproducer"]
    script.write_text(script.read_text().replace("'chance'", "None"))
    assert run_reproducer(script) == 0


def test_a_seed_goes_into_a_key_beside_the_users_own(tmp_path):
    kwargs = {"task_kwargs": {"gravity": 1, "random": 5}}
    sweep = ("--kwargs", json.dumps(kwargs), *fault("chance", **kwargs))
    run = audit("otherapis:DmEnv", *sweep, "--phases", "notes", "--phases", "replay", cwd=tmp_path)
    healthy, faulty = run.results["environments"]
    assert (healthy["verdict"], healthy["description"]["api"], healthy["notes"]) == ("identical", "dm_env", [])
    assert len(set(healthy["replay"]["digests"].values())) == 3
    assert (faulty["findings"][0]["step"], bool(faulty["findings"][0]["reproducer"])) == (4, True)


def test_a_leak_is_one_only_where_the_instance_is_seeded_again(tmp_path):
    run = audit(*spelled("OldGym", "OldGymWithMethod"), *fault("leak"), "--phases", "reuse", cwd=tmp_path)
    remade, reseeded = run.rows.values()
    assert remade["verdict"] == "identical"
    assert [(found["cause"], bool(found["reproducer"])) for found in reseeded["findings"]] == [("state-leak", True)]


def test_a_death_of_a_move_that_a_leak_has_made_illegal_is_no_crash(tmp_path):
    (row,) = audit("otherapis:NativeSpiel", "--phases", "reuse", "--budget", 0.1, cwd=tmp_path).rows.values()
    assert [finding["kind"] for finding in row["findings"]] == ["leaky"]


def test_a_factory_that_takes_no_seed(tmp_path):
    run = audit(*spelled("unseedable", "seeded_inside"), "--phases", "reuse,notes", cwd=tmp_path)
    assert "--seed-with" in run.rows["otherapis:unseedable"]["findings"][0]["fix"]
    inside = run.rows["otherapis:seeded_inside"]
    assert (inside["verdict"], [note["kind"] for note in inside["notes"]]) == ("identical", ["seed-has-no-effect"])


def test_an_ignored_seed_gets_the_way_that_works_and_a_pin_keeps_it(tmp_path):
    (finding,) = audit("otherapis:Deaf", *REPLAY, cwd=tmp_path).rows["otherapis:Deaf"]["findings"]
    assert finding["fix"].endswith("--seed-with 'env.seed(SEED, SEED)'")
    seeded = ("otherapis:Deaf", "--seed-with", "env.seed(SEED, SEED)")
    assert audit(*seeded, "--phases", "reuse", "--budget", 0.1, cwd=tmp_path).status == 0
    assert envaudit("pin", *seeded, "--path", ZOO, "--steps", 20, cwd=tmp_path).status == 0
    assert envaudit("verify", "--path", ZOO, cwd=tmp_path).status == 0


@pytest.mark.parametrize("seeding", ["env.reseed(SEED)", "make(luck=SEED)"])
def test_a_way_that_it_does_not_have_is_no_crash(seeding, tmp_path):
    run = audit("otherapis:Original", "--seed-with", seeding, *REPLAY, cwd=tmp_path)
    assert (run.status, run.rows["otherapis:Original"]["verdict"]) == (2, "not_run")
    assert f"cannot be seeded with {seeding}" in run.stdout


@pytest.mark.parametrize(
    "text",
    [
        *("seed", "env.seed(1)", "env(SEED)", "make(SEED)", "make(**SEED)", "env.__class__(SEED)", "print(SEED)"),
        *("env.seed(SEED, open('x'))", "env.a().seed(SEED)", "env.seed(SEED); 1", "make(seed=SEED\0)", "(" * 299, 3),
    ],
)
def test_only_a_plain_call_is_a_way_to_seed(text):
    with pytest.raises(UsageError, match="--seed-with"):
        checked_seeding(text)


@given(st.lists(st.text(max_size=8), max_size=3), st.integers(0, 2**31))
def test_a_seed_reaches_any_key(keys, seed):
    value = arguments_of(checked_seeding(making_with("config", *keys)), seed)
    for key in ("config", *keys):
        value = value[key]
    assert value == seed


def test_text_comes_from_a_list_and_a_pass_needs_a_valid_move(tmp_path):
    silent = ("otherapis:TextArena", "--kwargs", '{"offers": false}', *REPLAY)
    assert "give each with --action" in audit(*silent, cwd=tmp_path).stdout
    refused = audit(*silent, "--action", "hello", cwd=tmp_path)
    assert refused.status == 2 and "none of the actions was a valid move" in refused.stdout
    mixed = audit(*silent, "--action", "hello", "--action", "[left]", cwd=tmp_path)
    assert mixed.status == 0 and 1300 < mixed.rows["otherapis:TextArena"]["coverage"]["accepted_actions"] < 1700


def test_the_choices_are_those_that_the_game_offers_now():
    rules = "[GAME] Answer as in '[4]'.\nAvailable Moves: '[0]', '[4]'\n[Player 0] [4]\n[GAME] Available Moves: '[0]'"
    assert offered_in(rules) == ("[0]",)
    assert offered_in([(-1, "Say [yes] or [no].", None), (1, "[maybe]", None)]) == ("[yes]", "[no]")
    assert offered_in([(-1, "Player 1 said [no].", None)], ("[yes]", "[no]")) == ("[yes]", "[no]")


def test_a_comparison_and_a_pin_take_each(tmp_path):
    (tmp_path / "taxed.py").write_text(
        "import os, otherapis\n"
        + "".join(f"def {name}():\n    return otherapis.{name}(fault=os.environ.get('FAULT'))\n" for name in CHANGING)
    )
    targets = [f"taxed:{name}" for name in CHANGING]
    assert envaudit("pin", *targets, "--path", ZOO, "--steps", 20, cwd=tmp_path).status == 0
    verified = envaudit("verify", "--path", ZOO, "--json", cwd=tmp_path, variables={"FAULT": "tax"})
    found = [
        (row["behaviour"]["verdict"], row["behaviour"]["step"]) for row in json.loads(verified.stdout)["environments"]
    ]
    assert found == [("changed", 4)] * len(CHANGING)
    same = envaudit("compare", sys.executable, sys.executable, *targets[:2], "--path", ZOO, *REPLAY, cwd=tmp_path)
    assert same.status == 0 and "2 same" in same.stdout


def test_compilation_is_a_cost_of_its_own(tmp_path):
    rows = audit(*spelled("Pgx", "OldGym"), "--phases", "perf", cwd=tmp_path).rows
    assert rows["otherapis:Pgx"]["measurements"]["compile_seconds"]["value"] > 0
    assert "compile_seconds" not in rows["otherapis:OldGym"]["measurements"]


def test_an_entry_point_that_is_a_function_is_called(tmp_path):
    (tmp_path / "lazy.py").write_text(
        "import gymnasium, otherapis\n"
        "class Env(otherapis.Original): pass\n"
        "def register():\n    gymnasium.register('Lazy/Breakout-v1', 'lazy:Env', kwargs={'fault': 'chance'})\n"
    )
    missing = audit("Lazy/Breakout-v1", *REPLAY, cwd=tmp_path)
    assert missing.status == 2 and "Did you mean" not in missing.stderr
    (about := tmp_path / "lazy-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Name: lazy\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[gymnasium.envs]\nLazy = lazy:register\n")
    (finding,) = audit("Lazy/Breakout-v1", *REPLAY, cwd=tmp_path).rows["Lazy/Breakout-v1"]["findings"]
    assert finding["cause"] == "global-python-rng" and finding["reproducer"]


def test_a_name_that_two_libraries_have_goes_to_the_one_that_is_named(tmp_path):
    (package := tmp_path / "gym" / "envs").mkdir(parents=True)
    (package.parent / "__init__.py").write_text(
        "import gym.envs.registration, otherapis\ndef make(name):\n    return otherapis.OldGymWithMethod()\n"
    )
    (package / "registration.py").write_text(
        "from types import SimpleNamespace as Spec\n"
        "registry = {name: Spec(id=name, entry_point='gym:make') for name in ('CartPole-v1', 'Taxi-v1', 'Own-v0')}\n"
    )

    def api_of(*arguments):
        return [row["description"]["api"] for row in audit(*arguments, "--phases", "probe", cwd=tmp_path).rows.values()]

    assert api_of("CartPole-v1", "gym/CartPole-v1", "gym:CartPole-v1") == ["gymnasium", "old-gym", "old-gym"]
    assert api_of("CartPole-v1", "--import", "gym") == ["old-gym"]
    assert api_of("Own-v0") == ["old-gym"]
    assert "no environment matches Taxi-v1" in audit("Taxi-v1", "--stack", sys.executable, cwd=tmp_path).stderr
    assert "core" not in audit("Taxi-v3", "--import", "gym", "--stack", sys.executable, cwd=tmp_path).stderr


@pytest.mark.slow
def test_an_interpreter_without_numpy_is_lent_it(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    (tmp_path / "words.py").write_text(
        "class Echo:\n"
        "    def reset(self, num_players, seed=None): pass\n"
        "    def get_observation(self): return 0, 'Say [yes].'\n"
        "    def step(self, action): return True, {}\n"
        "    def close(self): return {0: 1}, {}\n"
    )
    assert audit("words:Echo", "--stack", tmp_path / "bare", *REPLAY, cwd=tmp_path).status == 0
    assert subprocess.run([tmp_path / "bare/bin/python", "-c", "import numpy"], capture_output=True).returncode

"""What users have stored opens whole. Each folder in `data` was written by the release that began its schema."""

import json

import gymnasium
from harness import TESTS, envaudit

from envaudit.audit.results import load_run
from envaudit.history.results import load_history
from envaudit.site.census import load_census
from envaudit.worker.apis.farama import read_space
from envaudit.worker.policy import ArrayPolicy

DATA = TESTS / "data"


def test_a_history_with_its_audits_comparisons_and_trainings():
    history = load_history(DATA / "history-schema-1")
    ((old, new),) = history.steps
    comparison, (training,) = history.comparison(old, new), history.trainings(new)
    for stored, name in ((history, "history"), (comparison, "comparison"), (training, "training")):
        assert json.loads(stored.to_text()) == json.loads((stored.folder / f"{name}.json").read_text())
    (audit,) = history.audits(old)
    assert (audit.rows[0].id, comparison.rows[0].costs["step_seconds"].verdict) == ("CartPole-v1", "slower")


def test_a_run_with_traces(tmp_path):
    run = envaudit("compare", DATA / "traces-schema-1/old", DATA / "traces-schema-1/new", "--out", "out", cwd=tmp_path)
    (row,) = run.pairings.values()
    assert (row["behaviour"]["verdict"], row["behaviour"]["field"]) == ("changed", "reward")


def test_a_saved_policy():
    env, policy = gymnasium.make("CartPole-v1"), ArrayPolicy(DATA / "policy-schema-1.npz")
    observation, _ = env.reset(seed=0)
    for _ in range(500):
        observation, _, terminated, _, _ = env.step(policy(observation, read_space(env.action_space)))
        assert not terminated


def test_shards_and_a_journal(tmp_path):
    merged = envaudit("merge", DATA / "shards-schema-1", "--out", "out", cwd=tmp_path)
    assert merged.status == 0 and list(merged.rows) == ["CartPole-v1", "MountainCar-v0", "Acrobot-v1"]
    assert [row.id for row in load_run(DATA / "journal-schema-1").rows] == ["CartPole-v1", "Acrobot-v1"]


def test_a_census():
    census = load_census(DATA / "census-schema-1")
    assert census.totals == "1 package with 1 environment: 0 passed, 1 had a fault"
    (package,) = census.packages
    assert (
        "takes the seed 0" in package.entry.remark and package.rows[0].findings[0].cause.value == "unseeded-generator"
    )

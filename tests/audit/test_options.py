"""Policies, leniency and waivers."""

import json
from xml.etree import ElementTree

import pytest
from harness import REPLAY, audit, run_reproducer

pytestmark = pytest.mark.slow


def test_a_policy_reaches_what_random_play_does_not(tmp_path):
    at_random = audit("subtle:Vault", "--phases", "gen", cwd=tmp_path)
    coverage = at_random.rows["subtle:Vault"]["coverage"]
    assert (coverage["steps"], coverage["episodes_ended"]) == (3000, 75)
    assert coverage["constant_fields"] == ["reward", "observation[2:4]"] and "never varied: reward" in at_random.stdout
    steered = audit("subtle:Vault", "--policy", "subtle:always_right", "--phases", "replay,aliasing", cwd=tmp_path)
    (finding,) = steered.rows["subtle:Vault"]["findings"]
    assert (finding["kind"], finding["step"]) == ("diverged", 25) and "subtle:always_right" in steered.stdout


def test_a_policy_that_draws_globally_is_no_fault_of_the_environment(tmp_path):
    (tmp_path / "steer.py").write_text("from subtle import drawing_policy as act\n")
    run = audit("faultzoo:Case11", "--policy", "steer.py:act", "--phases", "reuse", "--budget", 0.2, cwd=tmp_path)
    assert run.status == 0 and run.rows["faultzoo:Case11"]["coverage"]["reuse_seeds"] >= 6


@pytest.mark.parametrize(
    ("policy", "words"), [("subtle:needy_policy", "asks for critic"), ("absent:act", "cannot be loaded")]
)
def test_a_bad_policy_cannot_be_judged(tmp_path, policy, words):
    run = audit("faultzoo:Walk", "--policy", policy, "--phases", "gen", cwd=tmp_path)
    assert run.status == 2 and words in run.stderr


def test_leniency_lets_only_so_much_pass_and_is_stated(tmp_path):
    sweep = ("--kwargs", '{"size": 1e-9}', "--kwargs", '{"size": 1e-3}')
    run = audit("subtle:Inexact", *sweep, *REPLAY, "--ignore", "info.stats.seconds", "--tolerance", 1e-6, cwd=tmp_path)
    small, large = run.results["environments"]
    assert (small["verdict"], large["verdict"]) == ("identical", "diverged")
    assert (small["coverage"]["ignored"], small["coverage"]["tolerance"]) == (["info.stats.seconds"], 1e-6)
    assert "Ignored: info.stats.seconds" in run.stdout and "tolerance of 1e-06" in run.stdout
    script = run.out / large["findings"][0]["reproducer"]
    script.write_text(script.read_text().replace("size=0.001", "size=1e-9"))
    assert run_reproducer(script) == 0


def test_waived_and_declared_findings_stay_and_do_not_fail(tmp_path):
    waivers = [
        {"target": "*Case01-v0", "cause": "global-numpy-rng", "reason": "known <b> & `filed`"},
        {"target": "Zoo/Case21-v0", "verdict": "diverged", "reason": "fixed long ago"},
    ]
    tables = "".join("[[waivers]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in w.items()) for w in waivers)
    targets = ["Zoo/Case01-v0", "Zoo/Case21-v0", "Subtle/Declared-v0"]
    (tmp_path / "envaudit.toml").write_text(f'targets = {json.dumps(targets)}\nimport = "subtle"\n{tables}')
    run = audit("--phases", "explore,options,machine", cwd=tmp_path)  # all that can find a divergence
    assert run.status == 0 and [row["verdict"] for row in run.rows.values()] == ["diverged", "identical", "diverged"]
    assert "registered as nondeterministic" in run.rows["Subtle/Declared-v0"]["findings"][0]["waived"]
    (stale,) = run.results["meta"]["stale_waivers"]
    assert stale.startswith("Zoo/Case21-v0") and stale in run.stdout and stale in (run.out / "summary.md").read_text()
    suite = ElementTree.parse(run.out / "junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "0", "2"]


def test_a_narrow_waiver_hides_no_other_fault(tmp_path):
    (tmp_path / "envaudit.toml").write_text('[[waivers]]\ntarget = "*"\nfield = "info.t"\nreason = "a time"\n')
    run = audit("subtle:TimesAndDraws", *REPLAY, cwd=tmp_path)
    found = [(finding["cause"], finding["waived"]) for finding in run.rows["subtle:TimesAndDraws"]["findings"]]
    assert run.status == 1 and found == [("clock", "a time"), ("global-numpy-rng", None)]
    assert len(list((run.out / "reproducers").iterdir())) == 2


def test_our_own_use_of_an_environment_is_not_its_crash(tmp_path):
    targets = ("subtle:ViewsOfLargeFrames", "subtle:OnlyOne")
    run = audit(*targets, "--phases", "aliasing,perf", "--memory-mb", 400, cwd=tmp_path)
    assert run.status == 0, run.stdout
    assert run.rows["subtle:OnlyOne"]["measurements"]["make_seconds"] == {"missing": "a process can make only one"}

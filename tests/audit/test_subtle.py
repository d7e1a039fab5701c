"""Other mechanisms than the zoo's, in one run."""

import platform

import pytest
from harness import UNTIMED, ZOO, audit, run_reproducer

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("subtle")]
EXPECTED = {
    "RareSeeds": ("leaky", "state-leak"),
    "LateLeak": ("leaky", "state-leak"),
    "LeaksAnEnding": ("leaky", "state-leak"),
    "PoisonedByIllegalMove": ("leaky", "state-leak"),
    "DiesOfIllegalMove": ("identical", None),
    "CountsInstances": ("leaky", "shared-state"),
    "SeedsPythonGlobally": ("leaky", "global-python-rng"),
    "OnlyOne": ("identical", None),
    "UnluckySeed": ("crashed", "unknown"),
    "SomeSeedsUnseeded": ("diverged", "unseeded-generator"),
    "ClearsInfoOnReset": ("aliased", "buffer-reuse"),
    "ReusesImage": ("aliased", "buffer-reuse"),
    "ConstantBuffer": ("identical", None),
    "ReusesAgentArrays": ("aliased", "buffer-reuse"),
    "SeedsFromTheDay": ("diverged", "clock"),
    "LogsThenUsesTheClock": ("diverged", "clock"),
    "LogsClockAndDraws": ("diverged", "unseeded-generator"),
    "SetOfObjects": ("diverged", "address-order"),
    "PoolOrder": ("diverged", "threads"),
    "NativeEntropy": ("diverged", "unknown"),
    "NativeCoin": ("diverged", "unknown"),
    "SeedsFromTheHour": ("diverged", "clock"),
    "KeepsACalendar": ("identical", None),
    "ClosesForAll": ("leaky", "shared-state"),
    "DiesInCompany": ("crashed", "unknown"),
    "FailsInSecondGame": ("crashed", "unknown"),
    "KeepsAnEnding": ("leaky", "state-leak"),
    "Odd": ("identical", None),
    "FillsACache": ("identical", None),
    "vector": ("identical", None),
    "SkipsSeedZero": ("diverged", "unseeded-generator"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return audit(*(f"subtle:{name}" for name in EXPECTED), *UNTIMED, cwd=tmp_path_factory.mktemp("subtle"))


def first_finding(run, name):
    return run.rows[f"subtle:{name}"]["findings"][0]


def notes(run, name):
    return {note["kind"]: note["detail"] for note in run.rows[f"subtle:{name}"]["notes"]}


@pytest.mark.parametrize("name", EXPECTED)
def test_verdict_cause_and_reproducer(run, name):
    row, (verdict, cause) = run.rows[f"subtle:{name}"], EXPECTED[name]
    assert (row["verdict"], [finding["cause"] for finding in row["findings"]]) == (verdict, [cause] if cause else [])
    assert name == "NativeCoin" or all(finding["reproducer"] for finding in row["findings"])


@pytest.mark.parametrize("name", ["LogsThenUsesTheClock", "LogsClockAndDraws"])
def test_only_the_call_that_matters_is_named(run, name):
    (place,) = first_finding(run, name)["places"]
    file, line = place.split(":")
    assert "the offending call" in (ZOO / file).read_text().splitlines()[int(line) - 1]


def test_a_rare_leak_has_its_rate_and_attribute(run):
    finding = first_finding(run, "RareSeeds")
    shown, seeds = finding["rate"]
    assert (shown, finding["seed"], finding["attributes"]) == (len(range(17, seeds - 1, 30)), 17, ["RareSeeds.stale"])
    assert "played 1 step of seed" in finding["detail"]


def test_a_slow_first_instance_does_not_hide_a_rare_leak(tmp_path):
    row = audit("subtle:SlowAtFirst", "--phases", "reuse", cwd=tmp_path).rows["subtle:SlowAtFirst"]
    assert [(finding["cause"], finding["seed"]) for finding in row["findings"]] == [("state-leak", 17)]


def test_a_move_that_a_leak_made_legal_is_no_crash(tmp_path):
    row = audit("subtle:LeaksItsMask", "--phases", "reuse", cwd=tmp_path).rows["subtle:LeaksItsMask"]
    assert [(finding["kind"], finding["attributes"]) for finding in row["findings"]] == [
        ("leaky", ["LeaksItsMask.legal"])
    ]


def test_places_are_exact(run):
    assert first_finding(run, "LateLeak")["step"] == 937
    assert first_finding(run, "ReusesImage")["field"] == "observation[3][4][1]"
    assert first_finding(run, "UnluckySeed")["seed"] == 23
    assert first_finding(run, "SkipsSeedZero")["rate"] == [1, 3]


def test_oddities_are_notes(run):
    found = notes(run, "Odd")
    assert set(found) == {"non-finite-reward", "outside-space", "python-scalar-refused", "memory-growth"}
    assert "step 3: observation[2]" in found["outside-space"] and "step 5" in found["non-finite-reward"]
    assert notes(run, "FillsACache") == notes(run, "ConstantBuffer") == {}
    assert list(notes(run, "OnlyOne")) == ["no-sibling"] and list(notes(run, "DiesOfIllegalMove")) == [
        "illegal-move-fatal"
    ]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc hands freed memory back when asked")
def test_freed_memory_does_not_hide_growth(tmp_path):
    run = audit("subtle:HoardsInFreedMemory", "--phases", "notes", cwd=tmp_path)
    assert list(notes(run, "HoardsInFreedMemory")) == ["memory-growth"]


def test_a_vector_environment_is_described(run):
    described = run.rows["subtle:vector"]["description"]
    assert (described["api"], described["autoreset_mode"]) == ("vector", "NextStep")
    assert run.rows["subtle:vector"]["coverage"]["episodes_ended"] == 3 * 2 * (1001 // 41)


def test_a_healthy_environment_pays_nothing_for_diagnosis(run):
    lines = [line.split("\t") for line in (run.out / "run-log.txt").read_text().splitlines()]
    labels = {line[2].split(" seed=")[0] for line in lines if line[1] == "subtle:ConstantBuffer"}
    assert labels == {"probe", "gen", "replay", "reuse new", "reuse", "notes"}


@pytest.mark.parametrize(
    ("name", "fixed"),
    [
        *((name, "Walk") for name in ("RareSeeds", "CountsInstances", "UnluckySeed", "SeedsPythonGlobally")),
        ("ReusesAgentArrays", "Flock"),
        ("PoisonedByIllegalMove", "Turns"),
        ("FailsInSecondGame", "Turns"),
        ("ClosesForAll", "Walk"),
        ("SomeSeedsUnseeded", "Walk"),
    ],
)
def test_a_reproducer_fails_until_the_fault_is_fixed(run, name, fixed, tmp_path):
    script = run.out / first_finding(run, name)["reproducer"]
    assert "import envaudit" not in script.read_text() and run_reproducer(script) == 1
    (tmp_path / "subtle.py").write_text(f"from faultzoo import {fixed} as {name}\n")
    assert run_reproducer(script, variables={"PYTHONPATH": str(tmp_path)}) == 0

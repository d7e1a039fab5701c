import json
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
from harness import REPLAY, TESTS, envaudit
from hypothesis import given
from hypothesis import strategies as st

from envaudit.api import assert_replays
from envaudit.compare.pins.file import load_pins, packed_words, save_pins, unpacked_words
from envaudit.compare.pins.verifying import _PinReference
from envaudit.compare.results import Behaviour, Change
from envaudit.core.errors import EnvauditError
from envaudit.core.jobs import Ending, Failure

STORED = TESTS / "data" / "pin-schema-1.json"
FILE = "envaudit.pin.json"
KNOWN = {
    "versions:Steady": ("same", None, None),
    "versions:Retyped": ("same", None, None),
    "versions:Reward": ("changed", "reward", 17),
    "versions:Tiny": ("changed", "reward", 17),
    "versions:Slight": ("changed", "observation", 1),
    "versions:BehindRounding": ("changed", "reward", 20),
    "versions:StateBehindRounding": ("changed", "observation", 12),
    "versions:Picture": ("changed", "observation", 9),
    "versions:Pair": ("changed", "reward", 4),
    "versions:limited": ("changed", None, None),
    "versions:Breaks": ("broken", None, 30),
    "versions:BreaksBehindChaos": ("broken", None, 90),
    "Bumped-v2": ("changed", "reward", 17),
    "Gone-v0": ("removed", None, None),
}
ROUNDING = ("versions:Chaos", "versions:Rounded32", "versions:WideRounding")


def verdicts(run):
    rows = json.loads(run.stdout)["environments"]
    return {row["id"]: tuple(row["behaviour"][key] for key in ("verdict", "field", "step")) for row in rows}


def test_each_planted_change_fails_and_rounding_passes(stacks, tmp_path):
    made = envaudit(
        "pin", *KNOWN, *ROUNDING, "--import", "versions", "--stack", stacks[0], "--steps", 100, cwd=tmp_path
    )
    pinned = (tmp_path / FILE).read_bytes()
    run = envaudit("verify", "--stack", stacks[1], "--json", cwd=tmp_path)
    found = verdicts(run)
    assert (made.status, run.status, [found.pop(name)[0] for name in ROUNDING]) == (0, 1, ["rounding"] * 3)
    assert found == KNOWN and (tmp_path / FILE).read_bytes() == pinned
    assert max(map(len, pinned.splitlines())) < 130


def test_a_pin_of_schema_1_still_holds_and_still_fails(stacks, tmp_path):
    (tmp_path / FILE).write_bytes(b"\xef\xbb\xbf" + STORED.read_bytes().replace(b"\n", b"\r\n\r\n"))
    old, new = (verdicts(envaudit("verify", "--stack", stack, "--json", cwd=tmp_path)) for stack in stacks)
    assert set(old.values()) == {("same", None, None)} and new == {name: KNOWN[name] for name in old}


def test_a_pin_of_form_2_keeps_its_sums_states_and_profiles(stacks, tmp_path):
    stored = TESTS / "data" / "pin-schema-1-form-2.json"
    found = verdicts(envaudit("verify", "--file", stored, "--stack", stacks[1], "--json", cwd=tmp_path))
    assert [verdict for verdict, _, _ in found.values()] == ["changed", "rounding"]
    assert [(len(pin.states), len(pin.profiles)) for pin in load_pins(stored)] == [(0, 0), (3, 48)]


def test_a_stored_pin_is_written_again_as_it_was(tmp_path):
    stored = TESTS / "data" / "pin-schema-1-form-2.json"
    save_pins(tmp_path / FILE, load_pins(stored))
    assert (tmp_path / FILE).read_text().replace('   "levels": [],\n', "") == stored.read_text()


@pytest.mark.slow
def test_a_change_is_stored_only_when_asked(stacks, tmp_path):
    def run(command, *arguments, side=1):
        return envaudit(command, *arguments, "--stack", stacks[side], "--import", "versions", cwd=tmp_path).status

    assert run("pin", "versions:Reward", "versions:Chaos", "Bumped-v2", "Gone-v0", "--steps", 30, side=0) == 0
    before = load_pins(tmp_path / FILE)
    assert [run("pin", "versions:Reward"), run("pin", "versions:Chaos"), run("pin", "versions:Unsteady")] == [1, 0, 1]
    assert load_pins(tmp_path / FILE) == before
    assert [run("verify", "--accept"), run("verify", "Gone-v0", "--accept")] == [1, 0]
    assert [run("verify"), run("verify", "versions:Steady")] == [0, 2]
    after = load_pins(tmp_path / FILE)
    assert [(pin.id, pin.steps) for pin in after] == [
        ("Bumped-v3", 30),
        ("versions:Chaos", 30),
        ("versions:Reward", 30),
    ]
    assert after[1] in before


@pytest.mark.slow
def test_a_pin_that_is_made_again_keeps_its_terms(stacks, tmp_path):
    terms = ("--ignore", "info.time", "--policy", "versions:push_right")
    assert envaudit("pin", "versions:Timed", *terms, "--steps", 5, "--stack", stacks[0], cwd=tmp_path).status == 0
    assert envaudit("pin", "versions:Timed", "--steps", 9, "--stack", stacks[0], cwd=tmp_path).status == 0
    assert [(p.ignored, p.policy, p.steps) for p in load_pins(tmp_path / FILE)] == [(terms[1:2], terms[3], 9)]


@pytest.mark.slow
def test_the_pytest_assertion(stacks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED, FILE)
    assert_replays("versions:Reward", pin=FILE, stack=stacks[0], phases="replay")
    with pytest.raises(AssertionError, match="step 17: reward was"):
        assert_replays("versions:Reward", pin=FILE, stack=stacks[1], phases="replay")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"schema": 1', '"schema": 2', "schema 2"),
        ('"steps": 20', '"steps": 21', "not whole"),
        ('"reset step', '"reset*99999999999 step', "no run"),
        ('"/Td6', '"AAAA', "cannot be unpacked"),
        ('"declared"', '"x"', "damaged"),
        ('"family": null', '"family": 3', "damaged"),
        ("{", "<<<<<<< HEAD\n{", "not valid JSON"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, old, new, words):
    (tmp_path / FILE).write_text(STORED.read_text().replace(old, new, 1))
    with pytest.raises(EnvauditError, match=words):
        load_pins(tmp_path / FILE)


@given(st.lists(st.sampled_from(["-", "=1.0", "=-2e-07", "0.123456789012", "9f3a01bc", "=True"]), max_size=200))
def test_words_survive_packing(words):
    assert unpacked_words(packed_words(words)) == words


def test_a_crash_in_a_play_of_the_lean_test_does_not_pass(stacks, tmp_path):
    target = "versions:BreaksOnOneProfile"
    assert envaudit("pin", target, "--stack", stacks[0], "--steps", 100, cwd=tmp_path).status == 0
    for command in (("verify", "--stack", stacks[1]), ("compare", *stacks, target, *REPLAY)):
        run = envaudit(*command, "--json", cwd=tmp_path)
        (found,) = (row["behaviour"] for row in json.loads(run.stdout)["environments"])
        assert (run.status, found["verdict"]) == (1, "broken"), found
        assert (found["seed"], found["step"], found["error_type"]) == (130, 80, "AssertionError")


def test_a_play_that_hung_is_not_played_again_for_its_small_values():
    runner, hung = Mock(), Mock(raised=None, rollout=Mock(failure=Failure(Ending.TIMEOUT, "no progress")))
    reference = _PinReference(runner, Mock(levels=[{"reward": 1e-6}] * 3))
    reference._sides = reference._inexact = [hung] * 3
    reference.table = lambda trajectory: {"reward": np.array([[2e-6]])}
    behaviour = reference.with_small_values(Behaviour(Change.SAME))
    assert behaviour.verdict is Change.ROUNDING and not runner.play.called

"""Each published fault is found on the stack that has it, and is gone on the one that fixed it."""

import json

import pytest
from harness import TESTS, audit, run_reproducer

from envaudit.stacks.spec import parse_stack
from envaudit.stacks.venv import build_venv

pytestmark = pytest.mark.slow
CASES = [
    case for case in json.loads((TESTS / "data" / "real-bugs.json").read_text())["cases"] if case["command"] == "audit"
]
NOTES = {"text-space-hash-order": "action-space-sampling-hash-order", "carracing-python-int": "python-scalar-refused"}
CAUSES = {
    "hanabi-unseeded-reset": "unseeded-generator",
    "fetch-state-survives-reset": "state-leak",
    "lunarlander-wind-global-rng": "global-numpy-rng",
    "bipedalwalker-world-reused": "state-leak",
    "babyai-stale-locked-room": "state-leak",
    "illegal-move-poisons-reset": "state-leak",
    "humanoid-info-aliasing": "buffer-reuse",
}
PHASES = {"diverged": "replay", "leaky": "reuse,siblings", "aliased": "aliasing", "crashed": "gen"}
ATTRIBUTES = {"bipedalwalker-world-reused": "BipedalWalker.world", "babyai-stale-locked-room": "Synth.locked_room"}


def audited(case, side, folder):
    target = case.get(f"{side}_target") or case["target"] or "typist:Typist"
    phases = "notes" if case["name"] in NOTES else PHASES[case["expected"]]
    arguments = [word for module in case["imports"] for word in ("--import", module)]
    arguments += [
        "--stack",
        case[side],
        "--runtime",
        "venv",
        "--kwargs",
        json.dumps(case["kwargs"]),
        "--phases",
        phases,
    ]
    run = audit(target, *arguments, cwd=folder)
    assert run.status != 2, run.stderr
    return run, run.rows[target]


@pytest.mark.parametrize("case", [pytest.param(c, id=c["name"]) for c in CASES])
def test_case(case, tmp_path):
    name = case["name"]
    run, row = audited(case, "bad", tmp_path)
    if name in NOTES:
        assert NOTES[name] in [note["kind"] for note in row["notes"]]
    else:
        finding = row["findings"][0]
        assert row["verdict"] == case["expected"]
        assert finding["cause"] == CAUSES.get(name, "unknown")
        assert name not in ATTRIBUTES or ATTRIBUTES[name] in finding["attributes"]
        script = run.out / finding["reproducer"]
        assert run_reproducer(script, python_of(case["bad"])) == 1
    if case["good"] is None:
        return
    if name not in NOTES:
        script = script.rename(tmp_path / "the-script.py")
        script.write_text(script.read_text().replace(case["target"], case.get("good_target", case["target"])))
        assert run_reproducer(script, python_of(case["good"])) == 0
    _, row = audited(case, "good", tmp_path)
    assert row["verdict"] == "identical" and NOTES.get(name) not in [note["kind"] for note in row["notes"]]


def python_of(stack):
    return build_venv(parse_stack(stack), print)

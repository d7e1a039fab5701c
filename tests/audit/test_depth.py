"""The faults that random play does not show, each with the phase that finds it."""

import json
import os
import re
from xml.etree import ElementTree

import pytest
from harness import ZOO, audit, audit_depth_zoo, depth_mistakes, envaudit, run_reproducer

from envaudit.audit.checks import PHASE_OF_NOTE

GAIN = ("--reset-options", '{"gain": 0.5}')
FINDINGS = {
    "explore,aliasing": {
        "Vault": None,
        "VaultUnseeded": ("diverged", "unseeded-generator"),
        "LadderWithCosts": ("diverged", "global-python-rng"),
        "LadderRaises": ("crashed", "unknown"),
        "LadderDies": ("crashed", "unknown"),
        "LadderSharesItsLog": ("aliased", "buffer-reuse"),
    },
    "explore,rendering": {"Fireworks": ("leaky", "render-effect")},
    "arguments": {"ClipsLater": ("aliased", "buffer-reuse"), "KeepsInADict": ("aliased", "buffer-reuse")},
    "options,arguments": {
        "PopsOption": ("aliased", "buffer-reuse"),
        "OptionRaises": ("crashed", "unknown"),
        "OptionUnseeded": ("diverged", "global-python-rng"),
    },
    "machine": {
        "LevelsAtImport": ("diverged", "file-order"),
        "LevelsByWalk": ("diverged", "file-order"),
        "ChunksAtImport": ("diverged", "cpu-count"),
        "SizesAPool": None,
        "CacheDraws": ("diverged", "files"),
        "CacheAlone": None,
        "KeepsALog": None,
    },
    "life": {
        "HarderByEpisode": ("leaky", "state-leak"),
        "SwitchesOnce": ("leaky", "state-leak"),
        "CountsTogether": ("leaky", "shared-state"),
    },
}
NOTES = {
    "deeper:Blank": "frames-constant",
    "deeper:BrokenRenderer": "render-fails",
    "deeper:CopiesShareNoise": "copy-differs",
    "deeper:altered_after_make": "copy-differs",
    "deeper:miscounted": "forms-differ",
    "deeper:SlopesResetEarly": "forms-differ",
    "deeper:SlopesLoseTheEnd": "forms-differ",
    "deeper:members_entangled": "forms-differ",
    "SteeperSlope-v0": "forms-differ",
    **dict.fromkeys(("Slope-v0", "deeper:Slopes", "deeper:members_apart", "deeper:NeedsDisplay")),
}


@pytest.mark.slow
def test_every_case_of_the_depth_zoo_gets_its_verdict_cause_note_and_reproducer(tmp_path):
    rows = audit_depth_zoo(tmp_path)
    assert len(rows) == 22 and depth_mistakes(rows) == {}
    lines = rows["Depth/Ladder-v0"]["coverage"]["by_phase"]["explore"]["lines"]
    (place,) = lines["unrun_chance"]
    source = (ZOO / "depthzoo.py").read_text().splitlines()
    assert source[int(place.rpartition(":")[2]) - 1].strip() == "return random.randrange(4)"
    assert lines["lines_run"] == lines["lines"] - 1


@pytest.mark.parametrize("phases", FINDINGS)
def test_a_fault_is_found_with_its_reproducer_and_its_twin_passes(phases, tmp_path):
    options = GAIN if "options" in phases else ()
    run = audit(*(f"deeper:{name}" for name in FINDINGS[phases]), "--phases", phases, *options, cwd=tmp_path)
    for name, expected in FINDINGS[phases].items():
        row = run.rows[f"deeper:{name}"]
        found = {(finding["kind"], finding["cause"], bool(finding["reproducer"])) for finding in row["findings"]}
        assert found == ({(*expected, True)} if expected else set()), name
        assert set(phases.split(",")) <= set(row["phases"])


@pytest.fixture(scope="module")
def noted(tmp_path_factory):
    phases = ("--phases", "rendering,copies,forms")
    return audit(*NOTES, "--import", "deeper", *phases, cwd=tmp_path_factory.mktemp("noted"))


@pytest.mark.parametrize("target", NOTES)
def test_a_note_has_its_reproducer_and_fails_nothing(noted, target):
    row = noted.rows[target]
    found = {note["kind"]: bool(note.get("reproducer")) for note in row["notes"]}
    assert noted.status == 0 and row["verdict"] == "identical"
    if target == "deeper:members_entangled":  # whose copy shares the class's state too
        assert found.pop("copy-differs")
    assert found == ({NOTES[target]: True} if NOTES[target] else {})


def test_the_coverage_says_what_was_tried_and_what_could_not_be(noted):
    rows = noted.rows
    assert rows["Slope-v0"]["coverage"]["by_phase"]["forms"] == {"tests": ["native", "autoreset"]}
    assert rows["Slope-v0"]["coverage"]["by_phase"]["copies"]["ways"] == dict.fromkeys(
        ("deepcopy", "pickle", "spec"), "exact"
    )
    assert "disturbs the original" in rows["deeper:CopiesShareNoise"]["notes"][0]["detail"]
    assert "rebuilt from its spec plays differently" in rows["deeper:altered_after_make"]["notes"][0]["detail"]
    assert "rendering" not in rows["deeper:NeedsDisplay"]["phases"]
    assert "without a display" in rows["deeper:NeedsDisplay"]["coverage"]["skipped"]["rendering"]


@pytest.mark.parametrize(
    ("name", "twin"),
    [("Blank", "Drift"), ("BrokenRenderer", "Drift"), ("CopiesShareNoise", "Drift"), ("SlopesResetEarly", "Slopes")],
)
def test_the_reproducer_of_a_note_passes_once_it_is_fixed(noted, name, twin, tmp_path):
    script = noted.out / noted.rows[f"deeper:{name}"]["notes"][0]["reproducer"]
    (tmp_path / "deeper.py").write_text(f"{(ZOO / 'deeper.py').read_text()}\n{name} = {twin}\n")
    assert run_reproducer(script) == 1
    assert run_reproducer(script, variables={"PYTHONPATH": f"{tmp_path}{os.pathsep}{ZOO}"}) == 0


@pytest.mark.parametrize(
    ("target", "twin", "phases"),
    [
        ("Sparkles", "SparklesApart", "rendering"),
        ("KeepsAction", "CopiesAction", "arguments"),
        ("ScalesInPlace", "CopiesAction", "arguments"),
        ("StickyOption", "PlainOption", "options"),
        ("LevelsByListing", "LevelsSorted", "machine"),
        ("HighScoreFile", "PlainOption", "machine"),
    ],
)
def test_the_reproducer_of_a_finding_passes_once_it_is_fixed(target, twin, phases, tmp_path):
    run = audit(f"depthzoo:{target}", "--phases", phases, *GAIN, cwd=tmp_path)
    script = run.out / run.rows[f"depthzoo:{target}"]["findings"][0]["reproducer"]
    (tmp_path / "fixed").mkdir()
    (tmp_path / "fixed/depthzoo.py").write_text(f"{(ZOO / 'depthzoo.py').read_text()}\n{target} = {twin}\n")
    assert run_reproducer(script) == 1
    assert run_reproducer(script, variables={"PYTHONPATH": str(tmp_path / "fixed")}) == 0


def test_two_forms_of_one_module_are_held_against_each_other(tmp_path):
    sweep = ("--kwargs", "{}", "--kwargs", '{"bonus": 1}')
    alike, apart = audit("twoforms:parallel_env", *sweep, "--phases", "forms", cwd=tmp_path).results["environments"]
    assert alike["notes"] == [] and alike["coverage"]["by_phase"]["forms"] == {"tests": ["turns"]}
    assert "the reward of bird_0" in apart["notes"][0]["detail"] and apart["notes"][0]["reproducer"]


def test_a_wrapper_is_named_or_excused(tmp_path):
    targets = ("deeper:seed_dropped", "deeper:normalised", "deeper:statistics_inside")
    dropped, normalised, timed = audit(*targets, "--phases", "reuse,forms", "--budget", 0.1, cwd=tmp_path).rows.values()
    assert dropped["findings"][0]["attributes"] == ["DropsTheSeed.reset"]
    assert normalised["verdict"] == "leaky" and "without this wrapper" in normalised["findings"][0]["fix"]
    assert """--ignore 'info["episode"]["t"]'""" in timed["findings"][0]["fix"]
    assert timed["coverage"]["by_phase"]["forms"] == {"tests": ["statistics"]}
    assert "forms-differ" not in [note["kind"] for note in timed["notes"]]


@pytest.mark.parametrize("given", ['{"start": [1, 2]}', "deeper:start_of", f"{ZOO}/deeper.py:start_of"])
def test_options_may_need_arrays_or_come_from_a_callable(given, tmp_path):
    run = audit("deeper:WantsAnArray", "--phases", "options", "--reset-options", given, cwd=tmp_path)
    assert run.status == 0 and "900 steps with 1 set of reset options" in run.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--reset-options", "[1]"), "must be a JSON object"),
        (("--reset-options", "{'gain': 1}"), "must be a JSON object"),
        (("--reset-options", '{"api_key": "abcdefgh"}'), "take no secret"),
        (("--reset-options", "deeper:start_off", "--phases", "options"), "Did you mean start_of"),
        (("--reset-options", "deeper:Ladder", "--phases", "options"), "cannot be had"),
        (("--fail-on", "copy-difers"), "copy-differs"),
        (("--fail-on", "copy-differs", "--phases", "replay"), "needs the phase copies"),
    ],
)
def test_bad_options_are_named(arguments, words, tmp_path):
    run = audit("deeper:WantsAnArray", *arguments, cwd=tmp_path)
    assert run.status == 2 and words in run.stderr and "abcdefgh" not in run.stderr


def test_a_note_fails_when_asked_and_one_that_could_not_be_sought_does_not_pass(tmp_path):
    asked = ("--phases", "rendering", "--fail-on", "frames-constant")
    run = audit("deeper:Blank", "deeper:Drift", *asked, cwd=tmp_path)
    assert run.status == 1 and "deeper:Blank  identical  fails on frames-constant" in run.stdout
    (failure,) = ElementTree.parse(run.out / "junit.xml").iter("failure")
    assert failure.get("type") == "frames-constant" and "## envaudit: failed" in (run.out / "summary.md").read_text()
    assert audit("deeper:Drift", *asked, cwd=tmp_path).status == 0
    unseen = audit("deeper:NeedsDisplay", *asked, cwd=tmp_path)
    assert unseen.status == 2 and "frames-constant was not looked for" in unseen.stderr


def test_the_table_and_the_docs_have_every_note_that_the_code_gives():
    source = "".join(path.read_text() for path in (ZOO.parents[1] / "envaudit/audit").rglob("*.py"))
    method = (ZOO.parents[1] / "docs/method.md").read_text()
    assert set(re.findall(r'[nN]ote\(\s*"([a-z-]+)"', source)) <= set(PHASE_OF_NOTE)
    assert [kind for kind in PHASE_OF_NOTE if f"`{kind}`" not in method] == []


def test_the_search_takes_mountain_car_to_its_goal_and_repeats_itself(tmp_path):
    runs = [audit("MountainCar-v0", "--phases", "explore", "--budget", 0.3, cwd=tmp_path).rows for _ in range(2)]
    first, second = (rows["MountainCar-v0"]["coverage"]["by_phase"]["explore"] for rows in runs)
    assert first == second and first["reached"] == ["terminated"]


def test_a_pin_keeps_the_way_to_the_goal_and_the_options(tmp_path):
    source = "import deeper\nclass Env(deeper.Ladder):\n"
    source += (
        "    def reset(self, *, seed=None, options=None):\n        return super().reset(seed=seed)[0], {{'x': {}}}\n"
    )
    source += "    def prize(self):\n        return {}\n"

    def verdict_with(start, prize):
        (tmp_path / "mine.py").write_text(source.format(start, prize))
        if not (tmp_path / "envaudit.pin.json").exists():
            assert envaudit("pin", "mine:Env", "--path", ZOO, *GAIN, cwd=tmp_path).status == 0
        result = json.loads(envaudit("verify", "--path", ZOO, "--json", cwd=tmp_path).stdout)
        return [result["environments"][0]["behaviour"][key] for key in ("verdict", "field")]

    assert verdict_with("str(options)", 1.0) == ["same", None]
    assert verdict_with("str(options)", 2.25) == ["changed", "reward"]
    assert verdict_with("str(None)", 1.0) == ["changed", "info"]

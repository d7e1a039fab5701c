"""Neither one fault nor a slow machine hides another fault; and what is healthy is not blamed."""

import zlib

import pytest
from harness import REPLAY, UNTIMED, ZOO, audit, run_reproducer

from envaudit.trajectory.encoding import Encoder

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("hiding")]
CLOCK, LEAK, ENTROPY = ("diverged", "clock"), ("leaky", "state-leak"), ("diverged", "unseeded-generator")
EXPECTED = {
    "Clocked": [CLOCK],
    "LeakBehindAClock": [CLOCK, LEAK],
    "DrawBehindAClock": [CLOCK, ENTROPY],
    "LeakBehindALastDigit": [ENTROPY, LEAK],
    "LeakBehindChaos": [ENTROPY, LEAK],
    "IgnoresItsSeed": [CLOCK, LEAK],
    "SlowRareLeak": [LEAK],
    "QuickRareLeak": [LEAK],
    "KeepsAFile": [LEAK],
    "DistrustsForks": [],
    "NeedsItsThread": [],
    "Masked": [],
    "masked_and_wrapped": [],
    "DrawsThroughALibrary": [("diverged", "global-numpy-rng")],
}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    run = audit(*(f"hiding:{name}" for name in EXPECTED), *UNTIMED, cwd=tmp_path_factory.mktemp("hiding"))
    return {name.removeprefix("hiding:"): row for name, row in run.rows.items()}


@pytest.mark.parametrize("name", EXPECTED)
def test_every_fault_is_found_once(rows, name):
    assert [(finding["kind"], finding["cause"]) for finding in rows[name]["findings"]] == EXPECTED[name]
    assert all(finding["reproducer"] for finding in rows[name]["findings"])


def test_what_does_not_replay_is_left_out_and_named(rows):
    coverage = rows["Clocked"]["coverage"]
    assert sorted(coverage["left_out"]) == ['info["spent"]', 'info["wall"]']
    assert (coverage["reuse_seeds"], coverage["skipped"]) == (101, {})
    assert "seed-has-no-effect" in [note["kind"] for note in rows["IgnoresItsSeed"]["notes"]]


def test_a_slow_environment_gets_the_work_and_the_verdict_of_a_quick_one(rows):
    slow, quick = rows["SlowRareLeak"], rows["QuickRareLeak"]
    assert slow["coverage"] == quick["coverage"] and slow["findings"][0]["rate"] == quick["findings"][0]["rate"]


def test_only_the_draw_that_matters_is_blamed(rows):
    (place,) = rows["DrawsThroughALibrary"]["findings"][0]["places"]
    file, line = place.split(":")
    assert "the offending call" in (ZOO / file).read_text().splitlines()[int(line) - 1]


def test_a_waiver_of_one_field_does_not_cover_those_left_out_with_it(tmp_path):
    (tmp_path / "envaudit.toml").write_text('[[waivers]]\ntarget = "*"\nfield = "info.wall"\nreason = "A timer."\n')
    run = audit("hiding:Clocked", *REPLAY, cwd=tmp_path)
    found = [(finding["field"], bool(finding["waived"])) for finding in run.rows["hiding:Clocked"]["findings"]]
    assert (run.status, found) == (1, [('info["wall"]', True), ('info["spent"]', False)])


def test_a_seed_from_native_whole_seconds_diverges(tmp_path):
    assert audit("hiding:SeedsFromNativeSeconds", *REPLAY, cwd=tmp_path).status == 1


def test_a_ring_of_buffers_shows_however_much_it_holds(tmp_path):
    (row,) = audit("hiding:LongRing", "--phases", "aliasing", cwd=tmp_path).rows.values()
    assert row["verdict"] == "aliased"


def test_a_caller_who_draws_from_torch_disturbs_what_seeds_it_globally(tmp_path):
    (tmp_path / "torch.py").write_text(
        "import random\nown = random.Random()\nmanual_seed = own.seed\ndef rand(size):\n    return own.random()\n"
    )
    (tmp_path / "mine.py").write_text(
        "import torch\nfrom faultzoo import Walk\nclass Mine(Walk):\n"
        "    def begin(self, seed):\n        seed is None or torch.manual_seed(seed)\n"
        "    def reward(self):\n        return torch.rand(1)\n"
    )
    (finding,) = audit("mine:Mine", "--phases", "siblings", cwd=tmp_path).rows["mine:Mine"]["findings"]
    assert (finding["kind"], finding["cause"], bool(finding["reproducer"])) == ("leaky", "global-torch-rng", True)


def test_a_long_job_that_makes_progress_is_no_timeout(tmp_path):
    run = audit("hiding:Plodding", "--phases", "gen", "--timeout", 5, cwd=tmp_path)
    assert (run.status, run.rows["hiding:Plodding"]["coverage"]["steps"]) == (0, 3000)


def test_an_api_that_is_not_known_is_no_crash(tmp_path):
    names = ("OldStyle", "OldStyleWithSeed", "FourValues")
    run = audit(*(f"hiding:{name}" for name in names), *REPLAY, cwd=tmp_path)
    old_gym, *unknown = run.rows.values()
    assert run.status == 2 and (old_gym["verdict"], old_gym["description"]["api"]) == ("identical", "old-gym")
    assert all(row["verdict"] == "not_run" and "Describe the API" in row["not_run"] for row in unknown)
    assert audit("hiding:BreaksItsOwnApi", *REPLAY, cwd=tmp_path).rows["hiding:BreaksItsOwnApi"]["verdict"] == "crashed"


def test_a_policy_may_return_a_tensor(tmp_path):
    assert audit("faultzoo:Walk", *REPLAY, "--policy", "hiding:tensor_policy", cwd=tmp_path).status == 0


def test_secrets_and_the_home_path_reach_no_file(tmp_path):
    kwargs, home = '{"api_key": "FAKE-key-123", "has_key": true}', {"HOME": str(tmp_path / "ada")}
    run = audit("hiding:LogsItsSecrets", *REPLAY, "--kwargs", kwargs, cwd=tmp_path, variables=home)
    written = [run.stdout.encode(), run.stderr.encode()]
    for path in filter(lambda path: path.is_file(), run.out.rglob("*")):
        written.append(zlib.decompress(path.read_bytes()) if path.suffix == ".trace" else path.read_bytes())
    assert not any(b"FAKE" in content or home["HOME"].encode() in content for content in written)
    assert any(Encoder().encode("log") in content for content in written)
    (row,) = run.rows.values()
    assert row["kwargs"]["has_key"] is True and "~/runs/" in row["findings"][0]["detail"]
    script = run.out / row["findings"][0]["reproducer"]
    assert run_reproducer(script, variables={"ENVAUDIT_SECRET_API_KEY": "FAKE-other"}) == 1

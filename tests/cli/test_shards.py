import importlib.util
import json
import shutil

import pytest
from harness import REPLAY, ZOO, envaudit, generated_repository, run_reproducer, zoo_answers

from envaudit.history.results import load_history

ALIASED = next(answer["target"] for answer in zoo_answers() if answer["verdict"] == "aliased")
TARGETS = ("CartPole-v1", ALIASED, "MountainCar-v0")
AUDIT = ("audit", *TARGETS, "--path", ZOO, "--import", "faultzoo", "--phases", "aliasing")


def read(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharded")
    (folder / "envaudit.toml").write_text('[[waivers]]\ntarget = "Gone-v0"\nreason = "old"\n')
    statuses = [envaudit(*AUDIT, "--shard", f"{n}/2", "--out", f"part{n}", cwd=folder).status for n in (1, 2)]
    assert statuses == [0, 1]
    return folder


def test_merged_audits_equal_the_whole(sharded):
    assert envaudit(*AUDIT, "--out", "whole", cwd=sharded).status == 1
    assert envaudit("merge", "part2", "part1", "--out", "merged", cwd=sharded).status == 1
    whole, merged = (read(sharded / name / "results.json") for name in ("whole", "merged"))
    assert merged["environments"] == whole["environments"]
    assert all(merged["meta"][key] == whole["meta"][key] for key in ("planned", "stale_waivers", "protocol", "stacks"))
    files = [
        {str(path.relative_to(sharded / name)) for path in (sharded / name).rglob("*")} for name in ("whole", "merged")
    ]
    assert files[0] == files[1]
    assert (sharded / "merged/results.csv").read_text() == (sharded / "whole/results.csv").read_text()
    assert run_reproducer(sharded / "merged" / merged["environments"][1]["findings"][0]["reproducer"]) == 1


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: data["meta"]["shard"].update(index=1), "shard 1 is there twice"),
        (lambda data: data["meta"]["shard"].update(plan="other"), "the digest of the plan"),
        (lambda data: data["meta"]["shard"].update(code="other"), "your own code"),
        (lambda data: data["meta"].update(finished=None), "is not finished"),
        (lambda data: data["meta"].pop("shard"), "was not run with --shard"),
        (lambda data: data["meta"]["protocol"].update(tolerance=1), "tolerance is 0.0 in"),
        (lambda data: data["meta"]["stacks"][0]["packages"].update(numpy="1"), "numpy in python"),
        (lambda data: data["environments"].clear(), "has 0 rows, and should have 1"),
        (None, "these shards are missing: 2/2"),
    ],
)
def test_shards_that_do_not_make_a_whole_are_refused(spoil, words, sharded, tmp_path):
    for name in ("part1", "part2") if spoil else ("part1",):
        shutil.copytree(sharded / name, tmp_path / "downloads" / name)
    if spoil:
        spoil(data := read(path := tmp_path / "downloads/part2/results.json"))
        path.write_text(json.dumps(data))
    done = envaudit("merge", "downloads", "--out", "out", cwd=tmp_path)
    assert done.status == 2 and words in done.stderr and not done.out.exists(), done.stderr


@pytest.mark.parametrize("command", ["audit", "compare"])
def test_shards_are_merged_with_each_row_once_but_not_from_before_an_edit(command, stacks, tmp_path):
    (tmp_path / "maze.py").write_text(
        "from mishaps import Healthy\ndef a():\n    open('both.txt'), open('first.txt')\n    return Healthy()\n"
        "def b():\n    open('both.txt')\n    return Healthy()\nc = b\n"
    )
    ids = ["maze:a", "maze:b", "maze:c"]
    asked = (*stacks, *ids, *REPLAY) if command == "compare" else (*ids, "--phases", "probe")

    def shard(number):
        return envaudit(command, *asked, "--path", ZOO, "--shard", f"{number}/2", "--out", number, cwd=tmp_path)

    def merged():
        return envaudit("merge", 1, 2, "--out", "out", cwd=tmp_path)

    for name in ("both.txt", "first.txt"):
        (tmp_path / name).write_text("1")
    for part in map(shard, (1, 2)):
        assert part.status == 0 and "shard" in part.stdout
    whole = merged()
    assert whole.status == 0 and (whole.out / "junit.xml").exists()
    assert list(whole.pairings if command == "compare" else whole.rows) == ids
    (tmp_path / "first.txt").write_text("2")
    assert "first.txt was edited after the shard in 1" in merged().stderr
    (tmp_path / "both.txt").write_text("2")
    shard(2)
    assert "both.txt is not the same in 1 and 2" in merged().stderr


def test_a_stored_shard_is_not_compared_as_a_whole(sharded):
    done = envaudit("compare", "part1", "part2", cwd=sharded)
    assert done.status == 2 and "only a shard" in done.stderr


@pytest.mark.slow
def test_merged_histories_have_each_step(tmp_path):
    commits = generated_repository(folder := tmp_path / "project", 3, changed=1)
    history = (
        "history",
        f"{commits[0]}..main",
        "walker:Walker",
        "--runtime",
        "venv",
        "--phases",
        "replay,perf",
        "--least-effect",
        100,
    )
    assert [envaudit(*history, "--shard", f"{n}/2", "--out", f"../{n}", cwd=folder).status for n in (1, 2)] == [1, 1]
    assert envaudit("merge", "../1", "../2", "--out", "../out", cwd=folder).status == 1
    merged = load_history(tmp_path / "out")
    assert [merged.comparison(*step).rows[0].behaviour.verdict for step in merged.steps] == ["changed", "same"]
    assert merged.comparison(merged.releases[0], merged.releases[2]).failing
    assert [timing.batch for timing in merged.timings] == [1, 1, 2, 2]
    (tmp_path / "2/shard-finished").write_text("its training failed\n")
    assert "its training failed" in envaudit("merge", "../1", "../2", "--exit-zero", cwd=folder).stderr
    assert "give a new folder" in envaudit(*history, "--out", "../out", "--fresh", cwd=folder).stderr
    again = envaudit(*history, "--out", "../out", cwd=folder)
    assert again.status == 1 and "Comparing" not in again.stderr and "Auditing" not in again.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--shard", "0/2"), "from 1/N to N/N"),
        (("--shard", "3/2"), "from 1/N to N/N"),
        (("--shard", "2/2"), "this shard has no environment"),
        (("--address", "127.0.0.1:1"), "--address is for --executor ray"),
        (("--executor", "ray", "--address", "nonsense"), "HOST:PORT"),
        (("--executor", "rya"), "Did you mean ray"),
    ],
)
def test_bad_options(options, words, tmp_path):
    if "ray" in options and importlib.util.find_spec("ray") is None:
        pytest.skip("Ray has no wheel for this Python")
    done = envaudit("audit", "CartPole-v1", *options, cwd=tmp_path)
    assert done.status == 2 and words in done.stderr, done.stderr

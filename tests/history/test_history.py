import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from harness import TESTS, envaudit, generated_repository, git
from logbook import write_series

from envaudit.compare.options import CompareOptions
from envaudit.core.errors import UsageError
from envaudit.core.judgement import Judgement
from envaudit.core.measurement import Measurement
from envaudit.core.secrets import revealed
from envaudit.history.asv_benchmarks import MODULE, benchmarks_source, values_of
from envaudit.history.asv_export import export
from envaudit.history.asv_project import write_config, write_repository
from envaudit.history.joining import merge_histories, open_history
from envaudit.history.levels import levels_of
from envaudit.history.lines import parse_line
from envaudit.history.outcome import Outcome
from envaudit.history.report import history_json, summarise_history
from envaudit.history.results import History, Release, Timing, load_history
from envaudit.runs.folder import LEDGER
from envaudit.runs.machine import describe_machine
from envaudit.stacks.spec import DEFAULT_FAMILIES, shipped_families
from envaudit.training.results import STEP_TIME

ROOT = TESTS.parent
QUICK = ("walker:Walker", "--runtime", "venv", "--phases", "replay,perf", "--least-effect", 100)


@pytest.mark.slow
def test_a_range_of_commits(tmp_path):
    folder = tmp_path / "project"
    commits = generated_repository(folder, 4, slowed=3, uninstallable=[1])
    first = envaudit("history", f"{commits[0]}..{commits[2]}", *QUICK, cwd=folder)
    assert first.status == 0 and f"{commits[1][:10]}: building" in first.stdout
    before = load_history(folder / "results/history/project")

    later = envaudit("history", f"{commits[0]}..main", *QUICK, cwd=folder)
    assert later.status == 1 and "step: slower" in later.stdout
    assert (later.stderr.count("Auditing"), later.stderr.count("Comparing")) == (1, 1)
    after = load_history(before.folder)
    assert after.timings[:2] == before.timings
    assert [(timing.release, timing.batch) for timing in after.timings[2:]] == [(c[:10], 2) for c in commits[2:]]
    assert len(list(folder.glob("results/asv/project/results/*/*-envaudit-venv.json"))) == 3

    # What an interruption leaves: a comparison that is not finished.
    path = after.comparison(*after.steps[0]).folder / "comparison.json"
    data = json.loads(path.read_text())
    path.write_text(json.dumps({**data, "meta": {**data["meta"], "finished": None}, "environments": []}))
    resumed = envaudit("history", f"{commits[0]}..{commits[2]}", *QUICK, cwd=folder)
    assert (resumed.status, resumed.stderr.count("Auditing"), resumed.stderr.count("Comparing")) == (0, 0, 1)

    other = envaudit("history", "HEAD~1..HEAD", *QUICK, "--tolerance", 1, "--out", after.folder, cwd=folder)
    assert other.status == 2 and "another tolerance" in other.stderr


@pytest.mark.slow
def test_a_branch_that_brings_a_fault_of_the_audit(tmp_path):
    folder = tmp_path / "project"
    base, _ = generated_repository(folder, 2)
    git(folder, "checkout", "-b", "feature", base)
    source = (folder / "walker.py").read_text()
    (folder / "walker.py").write_text(source.replace("self.steps = 0", "self.steps = getattr(self, 'steps', 0) % 7"))
    git(folder, "commit", "--all", "--message", "Keep some steps")
    untimed = ("walker:Walker", "--runtime", "venv", "--phases", "reuse", "--budget", 0.1, "--json")
    run = envaudit("history", "main..feature", *untimed, cwd=folder)
    (step,) = json.loads(run.stdout)["comparisons"]
    assert (run.status, step["old"], step["new_faults"][0]["verdict"]) == (1, base[:10], "leaky")

    (folder / "envaudit.toml").write_text('[[waivers]]\ntarget = "walker:Walker"\nreason = "known"\n')
    assert not json.loads(envaudit("history", "main..feature", *untimed, cwd=folder).stdout)["comparisons"][0][
        "new_faults"
    ]

    other = envaudit("history", "main~1..main", "walker:Wlker", *untimed, cwd=folder)
    assert other.status == 2 and (folder / "results/history/project-2").is_dir()


def test_another_branch_or_policy_gets_its_own_history(tmp_path, monkeypatch):
    commits = generated_repository(tmp_path / "project", 3)
    monkeypatch.chdir(tmp_path / "project")
    git(Path(), "checkout", "-b", "feature", commits[0])
    git(Path(), "commit", "--allow-empty", "--message", "Aside")

    def opened(text, policy):
        line = parse_line(text, [])
        history = open_history(
            CompareOptions(runtime="venv", policy=f"{policy}.py:act"), line, None, {"machine": describe_machine()}
        )
        replace(history, releases=line.releases).save()
        return history.folder.name

    asked = [("main~2..main~1", "a"), ("main~1..main", "a"), ("main..feature", "a"), ("main~1..main", "b")]
    assert [opened(text, policy) for text, policy in asked] == ["project", "project", "project-2", "project-3"]


@pytest.mark.slow
def test_an_edit_that_no_commit_fixes_begins_another_history(tmp_path):
    folder, data = tmp_path / "project", tmp_path / "map.txt"
    generated_repository(folder, 2)
    data.write_text("a")
    (folder / "mine.py").write_text(f"from walker import Walker\nopen({str(data)!r}).read()")
    (folder / "policy.py").write_text("def act(observation): return 1")
    options = ("--policy", "policy.py:act", "--phases", "probe", "--runtime", "venv", "--budget", 0.1)

    def histories():
        assert envaudit("history", "HEAD~1..HEAD", "mine.py:Walker", *options, cwd=folder).status == 0
        return len(os.listdir(folder / "results/history"))

    assert histories() == 1
    (folder / "walker.py").write_text("# the commits have their own")
    assert histories() == 1
    data.write_text("b")
    assert histories() == 2
    (folder / "policy.py").write_text("def act(observation): return 0")
    assert histories() == 3


def test_asv_is_not_shown_the_drift_between_two_batches(tmp_path):
    def timing(release, batch, seconds):
        return Timing("A-v0", {}, release, batch, {"step_seconds": Measurement("s", samples=(seconds,))})

    releases = [Release(name, "", "", commit=name, same_as="c" if name == "d" else None) for name in "abcde"]
    seconds = {("a", 1): 1.0, ("b", 1): 2.0, ("b", 2): 6.0, ("c", 2): 9.0, ("c", 3): 0.5, ("e", 3): 1.0}
    history = History(tmp_path, {}, tuple(releases), tuple(timing(*key, value) for key, value in seconds.items()))
    assert [values_of(history)[key]["step_seconds", "A-v0"][0] for key in "abcde"] == pytest.approx([1, 2, 3, 3, 6])
    line = levels_of(history, {})["A", "{}"]["step_seconds"]
    assert [key for (key, _), level in line.items() if level.is_joined] == ["c", "e"]


@pytest.mark.parametrize(
    ("targets", "problems", "words"),
    [
        (["A-v0", "Typo-v0"], [None, None], "no release has Typo-v0"),
        (["A-v0"], [None, None, "no wheel"], "2, an end of the range, cannot"),
        (["A-v0"], ["no wheel", None], "0, an end of the range, cannot"),
        (["A-v1"], ["no wheel", None, None], None),
    ],
)
def test_what_was_not_checked_is_no_pass(targets, problems, words, tmp_path):
    releases = [Release(str(n), "", "", ids=("A-v0",), problem=problem) for n, problem in enumerate(problems)]
    obstacles = Outcome(History(tmp_path, {"terms": {"targets": targets, "limit": 0}}), releases).obstacles
    assert [words in obstacle for obstacle in obstacles] == ([True] if words else [])


def test_an_authors_own_benchmarks_are_left_alone(tmp_path):
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks" / "run_all.py").touch()
    config = json.loads(write_config(tmp_path, "core", {"targets": ["A-v0"]}, None).read_text())
    assert os.listdir(tmp_path / "benchmarks") == ["run_all.py"]
    assert (tmp_path / config["benchmark_dir"] / f"{MODULE}.py").is_file()


@pytest.mark.parametrize(
    ("text", "versions", "words"),
    [
        ("cor", [], "Did you mean core"),
        ("core", ["new"], "not a version"),
        ("main..main", [], "0 commits"),
        ("a..main", [], "no commit"),
    ],
)
def test_mistakes_are_named(text, versions, words, tmp_path, monkeypatch):
    generated_repository(tmp_path / "project", 1)
    monkeypatch.chdir(tmp_path / "project")
    with pytest.raises(UsageError, match=words):
        parse_line(text, versions)


@pytest.mark.parametrize("name", DEFAULT_FAMILIES)
def test_each_release_has_a_dated_lock_of_names_and_versions(name):
    line = parse_line(name, [])
    assert len(line.releases) >= 3
    for release in line.releases:
        assert release.date and f"{line.family.lead}=={release.name}\n" in release.lock
        assert all("==" in pinned for pinned in release.lock.splitlines())


def test_the_generated_repository_has_the_same_hashes_anywhere(tmp_path):
    family = shipped_families()["minigrid"]
    here, there = (write_repository(tmp_path / name, "minigrid", family) for name in "ab")
    assert here == there and git(tmp_path / "a", "rev-list", "--reverse", "releases").split() == list(here.values())
    assert "minigrid==3.0.0" in git(tmp_path / "a", "show", "3.0.0:minigrid/requirements.lock")


def test_the_checkouts_benchmarks_are_those_that_authors_get():
    assert (ROOT / "benchmarks" / f"{MODULE}.py").read_text() == benchmarks_source()


def stored_history(folder):
    """As envaudit 0.1 wrote it, without a ledger."""
    shutil.copytree(TESTS / "data/history-schema-1", folder)
    return load_history(folder)


@pytest.mark.parametrize("has_ledger", [True, False])
def test_an_export_replaces_only_its_own_files(has_ledger, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    history = stored_history(tmp_path / "history")
    folder = export([history]).parent
    if not has_ledger:
        (folder / LEDGER).unlink()
    (machine,) = folder.glob("results/*/")
    for mine in (machine / "notes.txt", folder / "repository/notes.txt"):
        mine.write_text("mine")
    first = replace(history.releases[0], name="0.1")
    export([replace(history, releases=(first,))])
    assert len(list(machine.glob("*-envaudit-*.json"))) == 1
    export([history])
    assert "0.1" not in git(folder / "repository", "tag").split()
    assert len(list(folder.rglob("notes.txt"))) == 2 == len(list(machine.glob("*-envaudit-*.json")))

    (folder / "asv.conf.json").write_text("{}")
    with pytest.raises(UsageError, match="left alone"):
        export([history])
    assert (folder / "asv.conf.json").read_text() == "{}"


def test_a_repository_of_the_users_is_not_taken_for_ours(tmp_path):
    generated_repository(tmp_path / "repository", 1)
    with pytest.raises(UsageError, match="left alone"):
        write_repository(tmp_path / "repository", "core", shipped_families()["core"])
    assert not git(tmp_path / "repository", "status", "--porcelain")


def test_a_stored_secret_goes_no_further(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored_history(tmp_path / "history")
    data, kwargs = json.loads(Path("history/history.json").read_text()), {"api_key": "FAKEkey123", "has_key": True}
    data["meta"]["terms"]["kwargs"] = [kwargs]
    data["timings"] = [{**timing, "kwargs": kwargs} for timing in data["timings"]]
    Path("history/history.json").write_text(json.dumps(data))
    history = load_history(Path("history"))
    history.save()
    config = export([history])
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"FAKEkey123" in file.read_bytes()]
    assert revealed(json.loads(config.read_text())["envaudit"]["kwargs"]) == [kwargs]


def test_a_dependency_that_moved_between_two_runs_is_shown(tmp_path):
    history = stored_history(tmp_path / "history")
    outcome = Outcome(history, list(history.releases))
    assert not outcome.steps[0].moved and "dependencies moved" not in summarise_history(outcome)

    path = history.audit_folder(history.releases[0]) / "results.json"
    data = json.loads(path.read_text())
    packages = data["meta"]["stacks"][0]["packages"]
    today, packages["numpy"] = packages["numpy"], "1.0"
    path.write_text(json.dumps(data))
    outcome = Outcome(history, list(history.releases))
    assert json.loads(history_json(outcome))["comparisons"][0]["moved_packages"] == {"numpy": ["1.0", today]}
    assert f"no step compares: numpy 1.0 -> {today}" in summarise_history(outcome)


def stored_shards(folder, **second_differs):
    """Two, of one release each."""
    meta = {"envaudit": "0.1.0", "name": "core", "runtime": "venv", "started": "", "machines": {}}
    meta["terms"] = {"targets": ["A-v0"], "limit": 0}
    for index, more in ((1, {}), (2, second_differs)):
        shard = {"index": index, "count": 2, "plan": "", "envaudit": ""}
        release = Release(f"{index}.0", "", "", ids=("A-v0",))
        timing = Timing("A-v0", {}, release.key, 1, {})
        history = History(folder / str(index), {**meta, "shard": shard, **more}, (release,), (timing,))
        history.save()
        history.mark_done(["its training failed"])
    return [folder / "1", folder / "2"]


def test_merged_shards_keep_their_batches_apart_and_say_what_was_not_done(tmp_path):
    outcome = merge_histories(stored_shards(tmp_path), tmp_path / "out")
    assert [timing.batch for timing in load_history(tmp_path / "out").timings] == [1, 2]
    gap, problem = outcome.obstacles
    assert gap.startswith("1.0 and 2.0 have not been compared") and problem == "its training failed"
    assert outcome.judgement is Judgement.UNJUDGED


def test_shards_of_two_runtimes_are_not_merged(tmp_path):
    with pytest.raises(UsageError, match="the runtime is venv in"):
        merge_histories(stored_shards(tmp_path, runtime="docker"), tmp_path / "out")


def test_a_folder_of_other_conditions_names_them(tmp_path):
    line, about = parse_line("core", []), {"machine": describe_machine()}
    open_history(CompareOptions(runtime="venv"), line, tmp_path, about).save()
    assert open_history(CompareOptions(runtime="venv"), line, tmp_path, about).folder == tmp_path
    with pytest.raises(UsageError, match="another runtime and tolerance"):
        open_history(CompareOptions(runtime="auto", tolerance=1), line, tmp_path, about)


def test_one_computer_is_one_machine_to_asv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    history = stored_history(tmp_path / "core")
    machine = {**history.meta["machine"], "system": "Linux 9", "memory_bytes": 1 << 30}
    for folder, about in (("core", history.meta["machine"]), ("moved/core", machine), ("core-2", machine)):
        shutil.copytree(TESTS / "data/history-schema-1", tmp_path / folder, dirs_exist_ok=True)
        results = export([replace(history, folder=tmp_path / folder, meta={**history.meta, "machine": about})]).parent
    (machine,) = results.glob("results/*/")
    assert len(list(machine.glob("*-venv.json"))) == 2 == len(list(machine.glob("*-venv-core-2.json")))


def test_logs_that_are_attached_reach_asv(tmp_path):
    stored_history(tmp_path / "results/history/core")
    for seed, top in enumerate((400, 500)):
        series = {"rollout/ep_rew_mean": [100, 300, top], "time/fps": [2000] * 3}
        write_series(tmp_path / "logs" / str(seed), series)
    run = envaudit("attach", "v1.0.0", "CartPole-v1", "logs", "--reward-threshold", 250, cwd=tmp_path)
    assert run.status == 0 and "last mean return: 450 (400 to 500)" in run.stdout
    history = load_history(tmp_path / "results/history/core")
    values = values_of(history)[history.releases[1].key]
    found = [values[name, "CartPole-v1 (logs)"] for name in ("final_reward", "train_steps_to_threshold", STEP_TIME)]
    assert found == [(400, 500), (1, 1), (1 / 2000, 1 / 2000)]
    assert len(values[STEP_TIME, "CartPole-v1"]) != 0  # its own trainings stay, on a line of their own
    benchmarks = json.loads((tmp_path / "results/asv/core/results/benchmarks.json").read_text())
    assert "'CartPole-v1 (logs)'" in benchmarks[f"{MODULE}.track_final_reward"]["params"][0]

    write_series(tmp_path / "other", {"loss": [1]})
    for arguments, words in ((("1.0.1", "A", "logs"), "Did you mean 1.0.0"), (("1.0.0", "A", "other"), "--reward-tag")):
        run = envaudit("attach", *arguments, cwd=tmp_path)
        assert run.status == 2 and words in run.stderr

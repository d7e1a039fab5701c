"""What `init` writes: its form, its permissions, and its steps against a bare repository."""

import http.server
import json
import shutil
import subprocess
import threading

import pytest
import yaml
from actions import Api, Runner, gate_ended
from harness import TESTS, WALKER, envaudit, generated_repository, git

from envaudit.ci.comment import MARK, MOST_CHARACTERS
from envaudit.ci.starting import WORKFLOWS, workflow
from envaudit.history.results import load_history

GATE, NIGHTLY = WORKFLOWS
SOURCE = 'git+https://example.org/it\'s "odd": #1.git'


@pytest.fixture
def api():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.commit = "a" * 40
        server.comments = [{"id": number, "user": {"login": "ann"}, "body": MARK} for number in range(101)]
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
@pytest.mark.parametrize("name", WORKFLOWS)
def test_actionlint_has_no_complaint(name):
    done = subprocess.run(["actionlint", "-"], input=workflow(name, SOURCE, "my envs"), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("name", WORKFLOWS)
def test_no_job_that_can_write_runs_the_projects_code(name):
    text = workflow(name, SOURCE, ".")
    declared = yaml.safe_load(text)
    assert declared["env"]["ENVAUDIT_SOURCE"] == SOURCE
    assert not any(word in text for word in ("vars.", "secrets.", "pull_request_target"))
    for job in declared["jobs"].values():
        scripts = "".join(step.get("run", "") for step in job["steps"])
        checkouts = [step.get("with", {}) for step in job["steps"] if "checkout" in step.get("uses", "")]
        assert "${{" not in scripts and not any("ref" in given for given in checkouts)
        if "envaudit history" in scripts:
            assert job.get("permissions", declared["permissions"]) == {"contents": "read"}
            assert [given["persist-credentials"] for given in checkouts] == [False]


def test_one_comment_is_kept_and_a_strangers_text_stays_text(api, tmp_path):
    def post(commit, has_passed, token="the-token"):
        variables = {**gate_ended(api, tmp_path, commit, has_passed), "GITHUB_TOKEN": token}
        return envaudit("comment", "gate", cwd=tmp_path, variables=variables)

    assert post(api.commit, False).status == 0 and "could not judge" in api.comments[101]["body"]
    gate = shutil.copytree(TESTS / "data/history-schema-1", tmp_path / "gate")
    (gate / "summary.md").write_text("<img src=x> @everyone")
    file = next(gate.rglob("comparison.json"))
    data = json.loads(file.read_text())
    data["environments"] = [{**data["environments"][0], "id": f"<img src=x> @everyone {n}"} for n in range(3)]
    file.write_text(json.dumps(data))
    post(api.commit, False)
    body = api.comments[101]["body"]
    assert "history: failed" in body and "envaudit accept" in body and "<img" not in body and "@everyone" not in body

    file.write_text(json.dumps({**data, "environments": data["environments"] * 100}))
    post(api.commit, False)
    assert len(api.comments[101]["body"]) < MOST_CHARACTERS + 500 and "The rest is in" in api.comments[101]["body"]
    assert "nothing was posted" in post("b" * 40, True).stdout and len(api.comments) == 102
    refused = post(api.commit, False, "another-token")
    assert refused.status == 2 and "401" in refused.stderr and "another-token" not in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "file", "words"),
    [
        (["--source", "https://ann:hunter2@example.org/envaudit.git"], None, "without a login"),
        (["--source", "${{ secrets.KEY }}"], None, "plain address"),
        (["--extras", "a]b"], None, "not the name of an extra"),
        ([], f".github/workflows/{GATE}", "left alone"),
        (["walker:Walker"], "envaudit.toml", "put targets there"),
    ],
)
def test_init_refuses_before_it_writes(arguments, file, words, tmp_path):
    generated_repository(folder := tmp_path / "project", 1)
    if file:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text("# mine")
    before = git(folder, "status", "--porcelain", "--untracked-files")
    run = envaudit("init", *arguments, cwd=folder)
    assert run.status == 2 and words in run.stderr
    assert git(folder, "status", "--porcelain", "--untracked-files") == before


@pytest.mark.slow
def test_from_nothing_to_a_comment_and_a_site(api, tmp_path):
    def commit(message, reward):
        registered = 'gym.register("Walk-v0", "walker:Walker")\ngym.register("Lost-v0", "walker:Lost")\n'
        (folder / "walker.py").write_text(WALKER.format(seconds=0, reward=reward, number=0) + registered)
        git(folder, "add", "--all", ":!results")
        git(folder, "commit", "--message", message)

    def gate_and_comment():
        """GitHub merges the pull request for its gate."""
        api.commit = git(folder, "rev-parse", "work")
        merge = git(folder, "commit-tree", "work^{tree}", "-p", "main", "-p", "work", "-m", "Merge")
        git(folder, "push", "--force", origin, f"{merge}:refs/pull/7/merge")
        has_passed, summary = runner.run(GATE, "gate", "refs/pull/7/merge")
        runner.variables = gate_ended(api, tmp_path, api.commit, has_passed)
        assert runner.run(NIGHTLY, "comment")[0] and len(api.comments) == 102, runner.log
        assert summary.partition("\n")[0] in api.comments[-1]["body"]
        return has_passed

    def night():
        git(folder, "push", origin, "main")
        has_passed, summary = runner.run(NIGHTLY, "measure")
        assert has_passed and all(runner.run(NIGHTLY, job)[0] for job in ("keep", "publish")), runner.log
        return summary

    generated_repository(folder := tmp_path / "project", 1)
    commit("Register it", 1)
    run = envaudit("init", cwd=folder)
    config = (folder / "envaudit.toml").read_text()
    assert run.status == 0 and '"Walk-v0"' in config and "Lost" not in config
    assert "there already" in envaudit("init", cwd=folder).stdout
    (folder / "envaudit.toml").write_text(f'{config}phases = "replay,perf"\nleast_effect = 100\nbudget = 0.2\n')
    commit("Track it", 1)
    git(tmp_path, "clone", "--bare", folder, origin := tmp_path / "origin.git")
    runner = Runner(tmp_path)
    assert night().startswith("## envaudit history: passed")

    git(folder, "checkout", "-b", "work")
    commit("Pay more", 2)
    assert not gate_and_comment() and "| Walk-v0 | reward |  | changed |  | fails |" in api.comments[-1]["body"]
    assert envaudit("accept", tmp_path / "artifacts/envaudit-gate", "--reason", "Fair pay", cwd=folder).status == 0
    commit("Accept it", 2)
    assert gate_and_comment() and "accepted: Fair pay" in api.comments[-1]["body"]

    git(folder, "checkout", "main")
    git(folder, "merge", "--squash", "work")
    git(folder, "commit", "--message", "Pay more (#7)")
    assert "passed, with 1 change accepted" in night()
    git(tmp_path, "clone", "--branch", "envaudit-history", origin, "kept")
    (file,) = (tmp_path / "kept").glob("*/history.json")
    assert len(load_history(file.parent).releases) == 3 and not list(file.parent.rglob("*.trace"))
    assert git(tmp_path / "kept", "rev-list", "--count", "HEAD") == "2"
    assert "Fair pay" in next(tmp_path.glob("pages/environments/walk-*")).read_text()
    assert list(tmp_path.glob("pages/asv/*/vendor/*"))

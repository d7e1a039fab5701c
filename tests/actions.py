"""Runs the jobs of a GitHub workflow here: their own steps as they are, and a stand-in for each action and the API."""

import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import yaml
from harness import git


@dataclass
class Runner:
    folder: Path
    """It holds the bare repository `origin.git`, the artifacts, and a folder for each job."""
    variables: dict = field(default_factory=dict)
    log: str = ""

    def run(self, workflow, name, ref="HEAD"):
        """Returns whether the job passed, and its summary. The workflow is the one that `ref` has."""
        origin = self.folder / "origin.git"
        declared = yaml.safe_load(git(origin, "show", f"{ref}:.github/workflows/{workflow}"))
        job, home = declared["jobs"][name], Path(tempfile.mkdtemp(prefix=name, dir=self.folder))
        work, temporary = home / home.name, home / "temp"
        temporary.mkdir()
        files = {name: home / name for name in ("GITHUB_PATH", "GITHUB_STEP_SUMMARY")}
        files["GITHUB_PATH"].write_text(f"{Path(sys.executable).parent}\n")
        files["GITHUB_STEP_SUMMARY"].touch()
        variables = {**os.environ, **declared["env"], **files, **self.variables}
        variables.update(GITHUB_WORKSPACE=work, RUNNER_TEMP=temporary, GITHUB_SHA=git(origin, "rev-parse", ref))
        variables.pop("PYTHONPATH", None)
        outcomes, has_passed = {}, True
        for step in job["steps"]:
            condition = step.get("if", "")
            needed = re.findall(r"steps\.(\w+)\.outcome == 'success'", condition)
            if not (has_passed or "!cancelled()" in condition) or not all(map(outcomes.get, needed)):
                continue
            if "uses" in step:
                given = {
                    k: str(v).replace("${{ runner.temp }}", str(temporary)) for k, v in step.get("with", {}).items()
                }
                is_done = self._act(step["uses"].partition("@")[0], given, work, ref)
            elif step["name"].startswith("Install Valgrind"):
                is_done = True  # a test installs nothing on the machine
            else:
                path = os.pathsep.join([*files["GITHUB_PATH"].read_text().split("\n")[-2::-1], os.environ["PATH"]])
                inside = step.get("working-directory") or job.get("defaults", {}).get("run", {}).get(
                    "working-directory"
                )
                own = {**variables, **dict.fromkeys(step.get("env", ()), "the-token"), "PATH": path}
                done = subprocess.run(
                    ["bash", "-e", "-c", step["run"]],
                    cwd=work / (inside or "."),
                    env={key: str(value) for key, value in own.items()},
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                )
                self.log += f"--- {step['name']}: {done.returncode}\n{done.stdout}"
                is_done = done.returncode == 0
            outcomes[step.get("id")] = is_done
            has_passed &= is_done or step.get("continue-on-error", False)
        return has_passed, files["GITHUB_STEP_SUMMARY"].read_text()

    def _act(self, action, given, work, ref):
        artifact = self.folder / "artifacts" / given.get("name", "github-pages")
        if action == "actions/checkout":
            depth = () if given.get("fetch-depth") == "0" else ("--depth=1",)
            git(self.folder, "clone", *depth, (self.folder / "origin.git").as_uri(), work)
            if ref != "HEAD":
                git(work, "fetch", "origin", ref)
                git(work, "checkout", "--detach", "FETCH_HEAD")
        elif action in ("actions/upload-artifact", "actions/upload-pages-artifact"):
            shutil.rmtree(artifact, ignore_errors=True)
            if (source := Path(given["path"])).is_dir():
                shutil.copytree(source, artifact)
            elif source.is_file():
                artifact.mkdir(parents=True)
                shutil.copy(source, artifact)
        elif action == "actions/download-artifact":
            return artifact.is_dir() and bool(shutil.copytree(artifact, given["path"], dirs_exist_ok=True))
        elif action == "actions/deploy-pages":
            shutil.copytree(artifact, self.folder / "pages", dirs_exist_ok=True)
        else:
            assert action == "actions/setup-python"
        return True


class Api(http.server.BaseHTTPRequestHandler):
    """Pull request 7, from a fork, is at `server.commit` and has `server.comments`."""

    def do_GET(self):
        address = urlsplit(self.path)
        query = {key: values[0] for key, values in parse_qs(address.query).items()}
        pulls = [{"number": 7, "head": {"sha": self.server.commit}}] * (query.get("head") == "ann:work")
        items = {"/repos/team/envs/pulls": pulls, "/repos/team/envs/issues/7/comments": self.server.comments}
        self._answer(items[address.path][(int(query["page"]) - 1) * int(query["per_page"]) :][: int(query["per_page"])])

    def do_POST(self):
        assert self.path == "/repos/team/envs/issues/7/comments"
        self.server.comments.append({"id": len(self.server.comments), "user": {"login": "github-actions[bot]"}})
        self._edit(-1)

    def do_PATCH(self):
        self._edit(int(self.path.removeprefix("/repos/team/envs/issues/comments/")))

    def _edit(self, number):
        self.server.comments[number].update(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self._answer({})

    def _answer(self, data):
        self.send_response(200 if self.headers["Authorization"] == "Bearer the-token" else 401)
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())

    def log_message(self, *arguments):
        pass


def gate_ended(server, folder, commit, has_passed):
    """The variables of the run that GitHub starts then."""
    run = {"id": 12, "html_url": "https://example.org/runs/12", "head_sha": commit, "head_branch": "work"}
    run.update(head_repository={"owner": {"login": "ann"}}, conclusion="success" if has_passed else "failure")
    (folder / "event.json").write_text(json.dumps({"workflow_run": run}))
    address = f"http://127.0.0.1:{server.server_port}"
    return {
        "GITHUB_EVENT_PATH": str(folder / "event.json"),
        "GITHUB_API_URL": address,
        "GITHUB_REPOSITORY": "team/envs",
    }

"""A real Ray cluster of two nodes, on loopback addresses, each with a cache of its own."""

import json
import os
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import (
    COMMAND,
    UNTIMED,
    audit,
    audit_zoo,
    envaudit,
    eventually,
    generated_repository,
    processes_marked,
    run_reproducer,
    zoo_answers,
    zoo_mistakes,
)

from envaudit.history.results import load_history

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]
SETTINGS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
HEAD, SECOND = "127.0.0.2", "127.0.0.3"
"""Ray would replace 127.0.0.1 with the machine's public address."""
GATED = """
import os, time
import gymnasium as gym
def make():
    if os.environ.get("ENVAUDIT_TEST_MARK") == {doomed!r}:
        open({waiting!r}, "w").close()
        time.sleep(600)
    return gym.make("CartPole-v1")
a = b = c = d = make
"""


@contextmanager
def node(folder, ip, *options):
    """With a cluster's config in its home, Ray does not ask clouds' metadata services where it runs."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    home = Path.home()
    variables = {"XDG_CACHE_HOME": f"{home}/.cache", "XDG_CONFIG_HOME": f"{home}/.config", **os.environ, **SETTINGS}
    variables.update(HOME=str(folder), ENVAUDIT_CACHE=str(folder / "cache"), ENVAUDIT_TEST_MARK=str(folder))
    command = [Path(sys.executable).with_name("ray"), "start", "--block", f"--node-ip-address={ip}", "--num-cpus=1"]
    command += ["--disable-usage-stats", "--object-store-memory=100000000", *options]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log, start_new_session=True) as process,
    ):
        try:
            eventually(lambda: "Ray runtime started" in (folder / "log").read_text() or process.poll() is not None, 120)
            assert process.poll() is None, (folder / "log").read_text()
            yield process
        finally:
            process.kill()  # Ray's reaper then ends the rest of the node


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with socket.create_server((HEAD, 0)) as free:
        port = free.getsockname()[1]
    with (
        pytest.MonkeyPatch.context() as patch,
        node(tmp_path_factory.mktemp("head"), HEAD, "--head", f"--port={port}", "--include-dashboard=false"),
    ):
        for name, value in SETTINGS.items():
            patch.setenv(name, value)
        yield f"{HEAD}:{port}"


@pytest.fixture(scope="module")
def second(address, tmp_path_factory):
    with node(folder := tmp_path_factory.mktemp("second"), SECOND, f"--address={address}") as process:
        yield folder, process


@pytest.fixture
def on_ray(address, second):
    return "--executor", "ray", "--address", address


def verdicts(rows):
    """With the causes, or where there is no finding, the digests of the trajectories."""
    return {
        name: (row["verdict"], [(each["kind"], each["cause"]) for each in row["findings"]] or row["replay"])
        for name, row in rows.items()
    }


def test_the_cluster_gives_the_verdicts_of_the_local_pool(on_ray, tmp_path):
    answers = list({each["verdict"]: each for each in zoo_answers()[::-1]}.values())
    local = audit_zoo(tmp_path, answers=answers)
    spread = audit_zoo(tmp_path, *on_ray, answers=answers)
    assert verdicts(spread) == verdicts(local) and not zoo_mistakes(spread)
    assert len({line.split("\t")[-1] for line in (tmp_path / "out/run-log.txt").read_text().splitlines()}) == 2
    leaky = next(row for row in spread.values() if row["verdict"] == "leaky")
    assert run_reproducer(tmp_path / "out" / leaky["findings"][0]["reproducer"]) == 1


def test_nodes_build_commits_from_what_they_are_sent_and_time_both_sides(on_ray, second, tmp_path):
    folder = tmp_path / "project"
    commits = generated_repository(folder, 2, changed=1)
    (tmp_path / "policy.py").write_text("def act(observation):\n    return 1\n")
    options = ("walker.py:Walker", "--runtime", "venv", "--policy", "../policy.py:act", "--least-effect", 100, *on_ray)
    compared = envaudit("compare", "git:HEAD~1", "git:HEAD", *options, "--out", "out", cwd=folder)
    (row,) = compared.pairings.values()
    assert compared.status == 1 and row["behaviour"]["verdict"] == "changed"
    machines = json.loads((folder / "out/comparison.json").read_text())["meta"]["machines"]
    assert len(machines) == 2 and len(list(second[0].glob("cache/shipped/*"))) == 2
    assert all(cost["old"]["machine"] == cost["new"]["machine"] in machines for cost in row["costs"].values())
    followed = envaudit("history", f"{commits[0]}..main", *options, "--phases", "replay,perf", cwd=folder)
    assert followed.status == 1 and "changed" in followed.stdout, followed.stderr
    timings = load_history(folder / "results/history/project").timings
    machines = {taken.machine for each in timings for taken in each.measurements.values() if taken.samples}
    assert len(timings) == 2 and len(machines) == 1


def test_nodes_tell_of_findings_and_of_the_files_that_they_used(on_ray, tmp_path):
    (tmp_path / "level.txt").write_text("1")
    (tmp_path / "noisy.py").write_text(
        "import random\nimport gymnasium as gym\ndef make():\n    open('level.txt').read()\n"
        "    return gym.wrappers.TransformReward(gym.make('CartPole-v1'), lambda reward: random.random())\n"
    )
    first = audit("noisy:make", "--phases", "replay", *on_ray, cwd=tmp_path)
    assert first.status == 1 and "diverged; looking for the cause" in first.stderr
    assert {"level.txt", "noisy.py"} <= set(first.results["meta"]["code"])
    assert "1 of 1 rows are there" in envaudit("audit", "--resume", "out", cwd=tmp_path).stderr
    (tmp_path / "level.txt").write_text("2")
    refused = envaudit("audit", "--resume", "out", cwd=tmp_path)
    assert refused.status == 2 and "resumed: level.txt was edited. Start" in refused.stderr


def test_the_work_of_a_killed_node_is_redone(on_ray, second, tmp_path):
    folder, process = second
    (tmp_path / "gated.py").write_text(GATED.format(doomed=str(folder), waiting=str(tmp_path / "waiting")))
    arguments = [*(f"gated:{name}" for name in "abcd"), "--phases", "replay,perf"]
    command = [*COMMAND, "audit", *arguments, *on_ray, "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        try:
            eventually((tmp_path / "waiting").exists)
            process.kill()
            output, errors = run.communicate(timeout=240)
        finally:
            run.kill()
    rows = json.loads(output)["environments"]
    assert run.returncode == 0 and "was lost" in errors and len(rows) == 4
    assert verdicts({row["id"]: row for row in rows}) == verdicts(
        audit(*arguments[:4], "--phases", "replay", cwd=tmp_path).rows
    )
    assert len({each["machine"] for row in rows for each in row["measurements"].values() if "value" in each}) == 1
    eventually(lambda: not processes_marked(str(folder)))


def test_without_an_address_it_runs_on_this_machine_and_leaves_nothing(tmp_path):
    done = audit(
        "CartPole-v1", *UNTIMED, "--executor", "ray", cwd=tmp_path, variables={"ENVAUDIT_TEST_MARK": str(tmp_path)}
    )
    assert done.status == 0 and "Ray: 1 node" in done.stderr
    eventually(lambda: not processes_marked(str(tmp_path)), 10)

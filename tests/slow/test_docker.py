"""Real images and containers. They are of a small family of a user's own."""

import io
import json
import shutil
import signal

import pytest
from harness import (
    REPLAY,
    TESTS,
    ZOO,
    audit,
    audit_zoo,
    envaudit,
    eventually,
    generated_repository,
    json_lines,
    start_audit,
    zoo_answers,
    zoo_mistakes,
)

from envaudit.core.errors import StackError
from envaudit.recorder.results import load_recording
from envaudit.stacks.docker.engine import LOCAL_TAG, Label, connect
from envaudit.stacks.docker.images import stages

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("docker")]
SECRETS = {"UV_INDEX_PRIVATE_PASSWORD": "open-sesame", "HOSTS_SECRET": "open-sesame"}


@pytest.fixture(scope="module")
def engine():
    try:
        return connect()
    except StackError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def family(engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("families") / "tested"
    folder.mkdir()
    (folder / "family.toml").write_text('requirements = ["gymnasium==1.4.0", "pettingzoo==1.28.0"]\n')
    return folder


@pytest.fixture(scope="module")
def image(family):
    built = envaudit("images", "build", family, "--json", cwd=family, variables=SECRETS)
    if "mmdebstrap, which is not installed" in built.stderr:
        pytest.skip(built.stderr)
    assert built.status == 0, built.stderr
    return json.loads(built.stdout)["images"][0]


@pytest.fixture
def in_docker(family, image):
    return "--stack", family, "--runtime", "docker"


def containers_of(engine, process):
    return engine.containers(all=True, filters={"label": f"{Label.HOST_PROCESS}={process.pid}"})


def test_an_image_is_labelled_and_built_once(engine, family, image):
    again = envaudit("images", "build", family, cwd=family)
    assert "Building" not in again.stderr and image["tag"] in again.stdout
    details = engine.inspect_image(image["id"])
    marks = details["Config"]["Labels"]
    assert marks[Label.FAMILY] == "tested" and "gymnasium==1.4.0" in marks[Label.PACKAGES] and marks[Label.LOCK]
    assert "open-sesame" not in json.dumps([details, engine.history(image["id"])])


def test_an_image_has_bytecode_for_a_standard_library_that_came_without(engine, image):
    """The official slim base is such a one."""
    lacking = "find / -xdev -name __pycache__ -prune -exec rm -r {} +"
    check = "python3 -B -c 'import argparse, os; assert os.path.isfile(argparse.__cached__)'"
    # The check shares the stage's step: fuse-overlayfs loses a file that one layer deletes and the next makes again.
    stage = f"{stages()[0].rstrip()} && {check}"
    dockerfile = f"FROM {LOCAL_TAG}\nRUN {lacking} && ! {check} && ln -s /bin/true /bin/valgrind{stage}\n"
    events = list(engine.build(fileobj=io.BytesIO(dockerfile.encode()), decode=True, forcerm=True, nocache=True))
    assert not [event for event in events if "error" in event]
    engine.remove_image(next(event["aux"]["ID"] for event in events if "aux" in event))


def test_an_image_counts_instructions(in_docker, tmp_path):
    run = audit("CartPole-v1", *in_docker, "--phases", "perf", "--counter", "valgrind", cwd=tmp_path)
    counted = run.rows["CartPole-v1"]["measurements"]["step_instructions"]
    assert 10_000 < counted["value"] < 200_000 and counted["counter"].startswith("valgrind")


def test_a_failed_pull_falls_back_to_the_local_base(family, image):
    run = envaudit("images", "build", family, "--base", "127.0.0.1:5999/python", cwd=family)
    assert run.status == 0 and "using a local base" in run.stderr and image["tag"] in run.stdout


def test_an_image_stands_alone_and_agrees_with_the_host(engine, image, in_docker, tmp_path):
    container = engine.create_container(image["tag"], ["replay", "CartPole-v1"], network_disabled=True)
    try:
        engine.start(container)
        assert engine.wait(container)["StatusCode"] == 0
        alone = json.loads(engine.logs(container, stderr=False))
    finally:
        engine.remove_container(container, force=True)
    digests = {str(seed["seed"]): seed["digest"] for seed in alone["seeds"]}
    row = audit("CartPole-v1", *in_docker, cwd=tmp_path).rows["CartPole-v1"]
    assert (alone["replay"], row["verdict"], row["replay"]["digests"]) == ("identical", "identical", digests)
    assert (row["runtime"], row["image_id"]) == ("docker", image["id"])
    assert row["measurements"]["steps_per_second"]["value"] > 0
    outside = audit("CartPole-v1", *in_docker[:2], "--runtime", "venv", *REPLAY, cwd=tmp_path).rows["CartPole-v1"]
    assert outside["replay"]["digests"] == digests


def test_each_verdict_and_cause_of_the_zoo(in_docker, tmp_path):
    """One case of each; tools/repeat_zoo.py runs them all."""
    answers = list({(answer["verdict"], answer["cause"]): answer for answer in reversed(zoo_answers())}.values())
    assert zoo_mistakes(audit_zoo(tmp_path, *in_docker, "--budget", 0.3, answers=answers)) == {}


def test_the_walls_hold_and_faults_stay_with_their_environment(in_docker, tmp_path):
    expected = {"Confined": "identical", "LeavesDaemon": "identical", "Floods": "identical"}
    expected.update(dict.fromkeys(("EatsMemory", "Exits", "KillsParent"), "crashed"))
    targets = [f"mishaps:{name}" for name in expected]
    run = audit(*targets, *in_docker, *REPLAY, "--memory-mb", 500, cwd=tmp_path, variables=SECRETS)
    assert [row["verdict"] for row in run.rows.values()] == list(expected.values()), run.stdout


def test_compare_and_data_in_containers(family, in_docker, tmp_path):
    run = envaudit(
        "compare", family, family, "CartPole-v1", *in_docker[2:], "--least-effect", 100, "--out", "out", cwd=tmp_path
    )
    row = run.pairings["CartPole-v1"]
    assert (run.status, row["behaviour"]["verdict"]) == (0, "same") and row["costs"]["step_seconds"]["ratio"]
    policy = ("--policy", TESTS / "data" / "policy-schema-1.npz", "--episodes", 1)
    assert envaudit("data", "collect", "CartPole-v1", *in_docker, *policy, "--out", "d", cwd=tmp_path).status == 0
    assert "1 same" in envaudit("data", "replay", "d", *in_docker, cwd=tmp_path).stdout


def test_the_recorder_gets_ffmpeg_and_says_whether_it_has_a_gpu(in_docker, tmp_path):
    options = ("--path", ZOO, "--seconds", 1, "--size", "320x180", "--out", "out")
    run = envaudit("record", "painted:green", "painted:blue", *in_docker, *options, cwd=tmp_path)
    assert run.status == 0 and ("runs on the CPU" in run.stderr or shutil.which("nvidia-smi")), run.stderr
    recording = load_recording(run.out)
    assert (recording.video.frames, recording.meta["runtime"]) == (30, "docker")


EXPERIMENT = """
seeds = 3
stack = "{family}"
arm = [
    {{ name = "ours", target = "walker:Walker", policy = "walker:act", repo = "project" }},
    {{ name = "theirs", command = "python walker.py {{seed}}", repo = "project", patch = "patch.toml" }},
]
"""
PATCH = """
[[edit]]
file = "walker.py"
anchor = "NUMBER = 0"
replace = '''
import sys
from envaudit.hooks import record_episode
record_episode(phase="rollout", seed=int(sys.argv[1]), episode_return=21)
'''
"""


def test_an_experiment_with_our_rollout_and_a_patched_command(family, image, tmp_path):
    generated_repository(tmp_path / "project", 1)
    (tmp_path / "spec.toml").write_text(EXPERIMENT.format(family=family))
    (tmp_path / "patch.toml").write_text(PATCH)
    done = envaudit("experiment", "run", "spec.toml", "--runtime", "docker", "--out", "out", cwd=tmp_path)
    assert done.status == 0, done.stderr
    rows = json_lines(done.out / "evidence.jsonl")
    assert sorted((row["arm"], row["return"]) for row in rows) == [("ours", 20)] * 3 + [("theirs", 21)] * 3


def start_waiting(in_docker, folder):
    """An audit that is in the middle of a phase."""
    process = start_audit("mishaps:Healthy", "mishaps:WaitsForGate", "--phases", "gen", *in_docker, cwd=folder)
    assert "Healthy  identical" in process.stderr.readline()
    return process


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_container_outlives_the_command(engine, in_docker, tmp_path, stop):
    with start_waiting(in_docker, tmp_path) as process:
        (container,) = containers_of(engine, process)
        limits = engine.inspect_container(container)["HostConfig"]
        process.send_signal(stop)
    assert limits["Memory"] > 0 and limits["PidsLimit"] > 0
    eventually(lambda: not containers_of(engine, process), seconds=30 if stop == signal.SIGKILL else 0)


def test_a_killed_container_costs_only_the_phase_in_flight(engine, in_docker, tmp_path):
    tmp_path.chmod(0o755)  # or root's folder is copied for the container, which then never sees the gate
    with start_waiting(in_docker, tmp_path) as process:
        (container,) = containers_of(engine, process)
        engine.kill(container)
        (tmp_path / "gate").touch()
    row = json.loads((tmp_path / "out" / "results.json").read_text())["environments"][1]
    assert process.returncode == 0 and "its container was killed" in row["notes"][0]["detail"]


def test_prune_touches_only_what_we_made(engine, image, tmp_path):
    spec = tmp_path / "requirements.txt"
    spec.write_text("gymnasium==1.4.0\npettingzoo==1.28.0\n")
    outdated = json.loads(envaudit("images", "build", spec, "--json", cwd=tmp_path).stdout)["images"][0]
    engine.tag(outdated["id"], "someone-elses", "kept")
    try:
        assert outdated["tag"] in envaudit("images", "prune", cwd=tmp_path).stdout
        assert engine.inspect_image("someone-elses:kept")["RepoTags"] == ["someone-elses:kept"]
        assert image["tag"] in envaudit("images", "list", cwd=tmp_path).stdout
    finally:
        engine.remove_image("someone-elses:kept")

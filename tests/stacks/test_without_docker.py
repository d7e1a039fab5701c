import json
import sys
from pathlib import Path

import pytest
from harness import audit, envaudit

from envaudit.core.errors import StackError
from envaudit.stacks.choice import ChosenRuntime
from envaudit.stacks.docker import engine
from envaudit.stacks.runtime import Workspace
from envaudit.stacks.spec import parse_stack


@pytest.fixture(autouse=True)
def no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")


@pytest.mark.parametrize(("stack", "words"), [("core", "no Docker engine answers"), (sys.executable, "runs as it is")])
def test_docker_never_falls_back(tmp_path, stack, words):
    run = audit("CartPole-v1", "--stack", stack, "--runtime", "docker", cwd=tmp_path)
    assert run.status == 2 and words in run.stderr


def test_auto_falls_back_and_says_why_once(tmp_path, monkeypatch):
    monkeypatch.setattr("envaudit.stacks.choice.build_venv", lambda spec, say: Path(sys.executable))
    said = []
    runtime = ChosenRuntime("auto", None, said.append)
    stacks = [runtime.open(parse_stack(name), Workspace(tmp_path), 1, 100) for name in ("core", "atari")]
    assert [stack.runtime for stack in stacks] == ["venv", "venv"]
    assert len(said) == 1 and said[0].startswith("Runtime: venv, as no Docker engine answers")


def test_a_closed_socket_is_told_from_a_missing_one(monkeypatch):
    def refuse(self, address):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("socket.socket.connect", refuse)
    with pytest.raises(StackError, match="may not use the Docker socket"):
        engine.connect()


def test_a_full_disk_is_named():
    with pytest.raises(StackError, match=r"the disk is full.*images prune"), engine.asking("building"):
        raise OSError(28, "No space left on device")


def test_doctor_says_what_is_missing_and_how_to_get_it(tmp_path):
    run = envaudit("doctor", "--json", cwd=tmp_path, variables={"PATH": ""})
    items = {item["name"]: item for item in json.loads(run.stdout)["items"]}
    assert run.status == 0 and {"base image", "cores", "timing noise"} <= set(items)
    assert all(not items[name]["ok"] and items[name]["remedy"] for name in ("engine", "GPU", "ffmpeg"))

"""ENVAUDIT_KILLS sets how many kills each case gets."""

import os
import random
import shutil
import subprocess

import pytest
from harness import COMMAND
from killing import IDS, audit_command, history_command, kill_at_random

from envaudit.core.errors import StackError
from envaudit.stacks.docker.engine import connect

pytestmark = pytest.mark.slow
IN_DOCKER = pytest.param("docker", marks=pytest.mark.xdist_group("docker"))


@pytest.mark.parametrize("runtime", ["venv", IN_DOCKER])
@pytest.mark.parametrize("make_command", [audit_command, history_command])
def test_kills_at_random_moments(make_command, runtime, tmp_path):
    kills = int(os.environ.get("ENVAUDIT_KILLS", 0))
    if runtime == "docker":
        try:
            connect()
        except StackError as error:
            pytest.skip(str(error))
        if make_command is history_command and not kills:
            pytest.skip("it builds three images, and runs when ENVAUDIT_KILLS is set")
    kill_at_random(kills or 3, random.Random(kills), make_command, runtime, tmp_path / "work")


@pytest.mark.parametrize(("full", "kilobytes"), [("out", 8), ("out", 200), ("cache", 200)])
def test_a_full_disk_is_named(full, kilobytes, tmp_path):
    """On a tiny file system that only this command sees."""
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot have a file system of their own")
    (tmp_path / full).mkdir()
    script = f'mount -t tmpfs -o size={kilobytes}k tmpfs {full} && exec "$@"'
    options = ["--stack", "gymnasium", "--runtime", "venv"] * (full == "cache")
    command = [
        *private,
        "sh",
        "-c",
        script,
        "sh",
        *COMMAND,
        "audit",
        *IDS,
        "--phases",
        "replay",
        "--out",
        "out",
        *options,
    ]
    variables = {**os.environ, "ENVAUDIT_CACHE": str(tmp_path / "cache")}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 2 and "No space left on device" in done.stderr, done.stderr
    assert "Traceback" not in done.stderr and "ENVAUDIT_DEBUG" not in done.stderr

"""The shipped families, and other kinds of stack, with real packages."""

import csv
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import REPLAY, TESTS, UNTIMED, ZOO, audit, envaudit, git

from envaudit.stacks.installer import install
from envaudit.stacks.locks import lock_of, sparing
from envaudit.stacks.spec import DEFAULT_FAMILIES, parse_stack, shipped_families
from envaudit.stacks.uv import BASE_PYTHON, uv

pytestmark = pytest.mark.slow
VENV = ("--runtime", "venv")
with (TESTS / "data" / "reference-results.csv").open(newline="") as reference_file:
    REFERENCE = {row["id"]: row for row in csv.DictReader(reference_file)}


def listed(*arguments, cwd):
    return json.loads(envaudit("list", "--json", *VENV, *arguments, cwd=cwd).stdout)["environments"]


def test_the_default_families_list_the_reference_and_the_suite_covers_each_group(tmp_path):
    everything = {row["id"]: (row["stack"], row["group"]) for row in listed(cwd=tmp_path)}
    assert everything == {name: (row["venv"], row["family"]) for name, row in REFERENCE.items()}
    standard = [name for family in DEFAULT_FAMILIES for name in shipped_families()[family].standard]
    assert {everything[name] for name in standard} == set(everything.values())


def test_a_target_finds_its_family_and_agrees_with_the_reference(tmp_path):
    run = audit("MiniGrid-DoorKey-5x5-v0", "PointMaze_Open-v3", *VENV, "--phases", "check,replay", cwd=tmp_path)
    assert "using the family minigrid" in run.stderr and "using the family robotics" in run.stderr
    with (run.out / "results.csv").open(newline="") as file:
        ours = {
            row["id"]: [row[column] for column in ("venv", "replay", "reset_restore")] for row in csv.DictReader(file)
        }
    assert ours == {
        name: [REFERENCE[name][column] for column in ("venv", "replay", "reset_restore")] for name in run.rows
    }


@pytest.mark.parametrize(
    ("family", "target"), [("atari", "ALE/Pong-v5"), ("mpe", "mpe/simple_v3"), ("highway", "parking-v0")]
)
def test_the_other_families_run(tmp_path, family, target):
    assert {row["id"] for row in listed("--stack", family, cwd=tmp_path)} <= set(shipped_families()[family].known_ids())
    assert (
        audit(target, "--stack", family, *VENV, "--phases", "probe", cwd=tmp_path).rows[target]["verdict"]
        == "identical"
    )


def test_a_project_folder_is_installed_and_left_untouched(tmp_path):
    project = shutil.copytree(TESTS.parent / "examples" / "gusty", tmp_path / "project")
    before = sorted(project.rglob("*"))
    row = audit("gusty:make_env", "--stack", project, *VENV, *UNTIMED, cwd=tmp_path).rows["gusty:make_env"]
    assert (row["verdict"], row["description"]["package"]) == ("leaky", "gusty") and sorted(
        project.rglob("*")
    ) == before


def test_a_commit_gets_its_extras_also_where_two_have_one_normal_name(tmp_path):
    """As in Gymnasium's releases, whose pyproject.toml uv does not read."""
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "My.Game"\nversion = "1"\ndependencies = ["gymnasium"]\n'
        '[project.optional-dependencies]\ntoy-text = ["six"]\ntoy_text = ["six"]\n'
    )
    for arguments in (["init"], ["add", "."], ["commit", "--message", "First"]):
        git(tmp_path, *arguments)
    done = audit("CartPole-v1", "--stack", "git:HEAD[toy-text]", "--phases", "probe", *VENV, cwd=tmp_path)
    assert {"six", "my-game"} <= set(done.results["meta"]["stacks"][0]["packages"])


def python_of(version):
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    python = next(pyenv.glob(f"versions/{version}.*/bin/python"), None) or shutil.which(f"python{version}")
    return python or pytest.skip(f"Python {version} is not installed")


@pytest.mark.parametrize(
    ("version", "requirements"),
    [("3.9", ["gymnasium==0.27.1", "numpy==1.23.5", "pettingzoo==1.22.3"]), ("3.14", ["gymnasium", "pettingzoo"])],
)
def test_the_worker_runs_on_the_oldest_and_the_newest_python(tmp_path, version, requirements):
    python = python_of(version)
    uv("venv", "--python", python, tmp_path / "stack", doing="making a stack")
    uv("pip", "install", "--python", tmp_path / "stack", *requirements, doing="installing")
    (tmp_path / "zoo.py").write_text((ZOO / "faultzoo.py").read_text().replace("dict[str, Any] | None", "Any"))
    expected = {"Case01": "global-numpy-rng", "Case03": "state-leak", "Case08": "buffer-reuse", "Case30": "threads"}
    run = audit("CartPole-v1", *(f"zoo:{name}" for name in expected), "--stack", tmp_path / "stack", cwd=tmp_path)
    healthy, *faulty = run.rows.values()
    assert healthy["verdict"] == "identical" and all(row["findings"][0]["reproducer"] for row in faulty)
    assert [row["findings"][0]["cause"] for row in faulty] == list(expected.values())


@pytest.mark.parametrize(("source", "version"), [("wheel", "3.14"), ("git", "3.12")])
def test_it_works_when_installed_outside_the_checkout(source, version, tmp_path):
    if source == "wheel":
        uv("build", "--wheel", "--python", BASE_PYTHON, "-o", tmp_path, TESTS.parent, doing="building the wheel")
    elif not (TESTS.parent / ".git").exists():
        pytest.skip("this is no git checkout")
    package = next(tmp_path.glob("*.whl"), f"git+{TESTS.parent.as_uri()}")
    uv("venv", "--python", python_of(version), tmp_path / "host", doing="making a host")
    uv("pip", "install", "--python", tmp_path / "host", package, doing="installing envaudit")
    command = [tmp_path / "host" / "bin" / "envaudit", "audit", "CartPole-v1", *VENV, *REPLAY]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "using the family core" in done.stderr
    subprocess.run([command[0], "site"], cwd=tmp_path, check=True)
    assert (tmp_path / "results/site/site.css").is_file()
    if source == "wheel":  # the locks of these releases are for another Python
        command[1:3] = ["compare", "minigrid@2.3.1", "minigrid@3.0.0", "MiniGrid-Empty-5x5-v0", "--json"]
        compared = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout)
        assert [compared["meta"][side]["python"][:4] for side in ("old", "new")] == ["3.11"] * 2
        command[1:6] = ["audit", "CartPole-v1"]
        scripts = "from envaudit.site.asv_pages import _scripts; assert (_scripts() / 'md5.js').is_file()"
        new_cache = {**os.environ, "ENVAUDIT_CACHE": str(tmp_path / "cache")}
        subprocess.run([command[0].with_name("python"), "-c", scripts], cwd=tmp_path, env=new_cache, check=True)
    lacking = subprocess.run([command[0], "metrics", "."], cwd=tmp_path, capture_output=True, text=True)
    assert lacking.returncode == 2 and "the extra `training`" in lacking.stderr
    lacking = subprocess.run([*command, "--executor", "ray"], cwd=tmp_path, capture_output=True, text=True)
    assert lacking.returncode == 2 and "needs Ray" in lacking.stderr


@pytest.mark.parametrize("platform", ["x86_64-manylinux_2_36", "aarch64-manylinux_2_36", "aarch64-apple-darwin"])
@pytest.mark.parametrize("family", DEFAULT_FAMILIES)
def test_a_default_lock_can_be_installed_elsewhere(family, platform, tmp_path):
    spec, said = parse_stack(family), []
    options = ("--dry-run", "--python", BASE_PYTHON, "--python-platform", platform, "--target", tmp_path)
    install(lock_of(spec), *options, doing="trying", spare=sparing(spec, said.append))
    assert all(": box2d," in line for line in said), said


def test_a_stack_gets_the_python_that_it_names(tmp_path):
    python_of("3.13")
    run = audit("CartPole-v1", "--stack", "python==3.13 gymnasium==1.4.0", *VENV, "--phases", "probe", cwd=tmp_path)
    assert run.results["meta"]["stacks"][0]["python"].startswith("3.13.")

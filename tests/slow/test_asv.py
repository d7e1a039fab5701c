"""The contract with asv, whose plugin interface is internal: its five stock commands, through our plugin."""

import json
import shutil

import pytest
from harness import TESTS, asv, envaudit, generated_repository, git

from envaudit.history.asv_project import write_config

pytestmark = pytest.mark.slow

ROOT = TESTS.parent
STEP = ("--bench", "step_seconds")


def test_an_authors_repository(tmp_path):
    folder = tmp_path / "project"
    commits = generated_repository(folder, 4, slowed=2)
    assert envaudit("asv-config", "Wlker-v0", "--runtime", "venv", cwd=folder).status == 2
    assert envaudit("asv-config", "walker:Walker", "--runtime", "venv", cwd=folder).status == 0
    assert envaudit("asv-config", "walker:Walker", cwd=folder).status == 2
    asv("machine", "--yes", cwd=folder)
    with (folder / "benchmarks" / "envaudit_phases.py").open("a") as entries:
        entries.write("track_step_seconds.rounds = 1\n")
    few = (*STEP, "--no-stats", "--factor", "2")
    slowed = asv("continuous", *few, commits[1], commits[2], cwd=folder)
    assert slowed.returncode == 1 and "PERFORMANCE DECREASED" in slowed.stdout
    assert asv("continuous", *few, commits[2], commits[3], cwd=folder).returncode == 0
    assert "+ " in asv("compare", "--no-stats", commits[1], commits[3], cwd=folder).stdout
    found = asv("find", "--skip-save", f"{commits[0]}..main", "step_seconds", cwd=folder)
    assert f"Greatest regression found: {commits[2][:8]}" in found.stdout
    assert asv("publish", cwd=folder).returncode == 0
    assert len(json.loads((folder / "results/asv/project/html/index.json").read_text())["revision_to_hash"]) == 3

    (folder / "walker.py").write_text("")
    git(folder, "commit", "--all", "--message", "Lose the environment")
    lost = asv("continuous", "--bench", "probe", "HEAD~1", "HEAD", cwd=folder)
    assert lost.returncode == 1 and "PERFORMANCE DECREASED" in lost.stdout


def measured(folder, chosen, release, runtime):
    asv("machine", "--yes", cwd=folder)
    done = asv("run", "--quick", "--show-stderr", "--bench", chosen, f"{release}^!", cwd=folder, runtime=runtime)
    (file,) = folder.glob(f"results/asv/*/results/*/*-envaudit-{runtime}.json")
    assert done.returncode == 0
    rows = json.loads(file.read_text())["results"].items()
    return {name.split("track_")[1]: dict(zip(row[1][0], row[0], strict=True)) for name, row in rows}


def test_the_checkouts_own_config_measures_a_release(tmp_path):
    folder = tmp_path / "checkout"
    shutil.copytree(ROOT / "benchmarks", folder / "benchmarks")
    shutil.copy(ROOT / "asv.conf.json", folder)
    results = measured(folder, r"track_(replay|reset_seconds)\('(CartPole-v1|CliffWalking-v0)'\)", "1.4.0", "venv")
    assert results["replay"]["'CartPole-v1'"] == 0 < results["reset_seconds"]["'CartPole-v1'"]
    assert str(results["replay"]["'CliffWalking-v0'"]) == "nan"  # gone from that release, which is no failure


@pytest.mark.xdist_group("docker")
def test_a_phase_runs_in_the_familys_image(tmp_path, monkeypatch):
    if envaudit("images", "list", cwd=tmp_path).status or not shutil.which("mmdebstrap"):
        pytest.skip("no Docker engine answers, or no base can be made")
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    write_config(folder, "minigrid", {"targets": ["MiniGrid-Empty-5x5-v0"]}, None)
    assert measured(folder, "reset_seconds", "3.3.0", "docker")["reset_seconds"]["'MiniGrid-Empty-5x5-v0'"] > 0

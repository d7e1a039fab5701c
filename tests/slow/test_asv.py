"""The contract with asv, whose plugin interface is internal: its five stock commands, through our plugin."""

import json
import shutil

import pytest
from harness import TESTS, asv, envaudit, generated_repository, git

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
    few = (*STEP, "--attribute", "rounds=2", "--no-stats", "--factor", "2")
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


@pytest.mark.parametrize("runtime", ["venv", pytest.param("docker", marks=pytest.mark.xdist_group("docker"))])
def test_the_checkouts_own_config_measures_a_release(tmp_path, runtime):
    if runtime == "docker" and envaudit("images", "list", cwd=tmp_path).status:
        pytest.skip("no Docker engine answers")
    folder = tmp_path / "checkout"
    shutil.copytree(ROOT / "benchmarks", folder / "benchmarks")
    shutil.copy(ROOT / "asv.conf.json", folder)
    asv("machine", "--yes", cwd=folder)
    chosen = r"(track_replay|track_reset_seconds)\('(CartPole-v1|CliffWalking-v0)'\)"
    done = asv("run", "--quick", "--show-stderr", "--bench", chosen, "1.3.0^!", cwd=folder, runtime=runtime)
    (file,) = folder.glob(f"results/asv/core/results/*/*-envaudit-{runtime}.json")
    results = {
        name.split("track_")[1]: dict(zip(row[1][0], row[0], strict=True))
        for name, row in json.loads(file.read_text())["results"].items()
    }
    assert done.returncode == 0 and results["replay"]["'CartPole-v1'"] == 0 < results["reset_seconds"]["'CartPole-v1'"]
    assert str(results["replay"]["'CliffWalking-v0'"]) == "nan"  # gone from that release, which is no failure

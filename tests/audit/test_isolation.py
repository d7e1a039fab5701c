"""Forking from warm interpreters must show just what fresh processes would."""

import json

import pytest
from harness import REPLAY, audit

HEAD = "import random, threading, queue\nimport numpy as np\nfrom faultzoo import Walk\n"
MODULES = {
    "seeds_python": ("random.seed(1)", "random.random()", "identical"),
    "seeds_numpy": ("np.random.seed(1)", "np.random.random()", "identical"),
    "unseeded_neighbour": ("", "np.random.random()", "diverged"),
    "opens_file": ("source = open(__file__, 'rb', buffering=0)", "float(len(source.read(1)))", "identical"),
    "starts_thread": (
        "jobs = queue.Queue(1)\n"
        "threading.Thread(target=lambda: [jobs.put(1.0) for _ in range(10**5)], daemon=True).start()",
        "jobs.get(timeout=5)",
        "identical",
    ),
    "dies_at_import": ("import os; os._exit(3)", "0.0", "crashed"),
}


def test_what_a_module_does_at_import_reaches_its_own_targets_only(tmp_path):
    (tmp_path / "pack").mkdir()
    for name, (at_import, reward, _) in MODULES.items():
        code = f"{HEAD}{at_import}\nclass Env(Walk):\n    def reward(self):\n        return {reward}\n"
        (tmp_path / "pack" / f"{name}.py").write_text(code)
    rows = audit(*(f"pack.{name}:Env" for name in MODULES), *REPLAY, cwd=tmp_path).rows
    assert [row["verdict"] for row in rows.values()] == [verdict for _, _, verdict in MODULES.values()]


@pytest.mark.slow
def test_the_order_of_two_strings_is_caught(tmp_path):
    pairs = [("left", "right"), ("up", "down"), ("red", "blue"), ("cat", "dog"), ("a", "b"), ("on", "off")]
    sweep = [word for pair in pairs for word in ("--kwargs", json.dumps({"words": pair}))]
    rows = audit("mishaps:TwoWords", *sweep, *REPLAY, cwd=tmp_path).results["environments"]
    assert [row["verdict"] for row in rows] == ["diverged"] * len(pairs)
    assert len({row["slug"] for row in rows}) == len(pairs)


@pytest.mark.slow
def test_spawning_gives_the_same_results_as_forking(tmp_path):
    results = []
    for start in ("fork", "spawn"):
        run = audit("mishaps:Healthy", "mishaps:Exits", *REPLAY, cwd=tmp_path, variables={"ENVAUDIT_START": start})
        results.append(run.rows)
    assert results[0] == results[1] and len(results[0]["mishaps:Healthy"]["replay"]["digests"]) == 3


@pytest.mark.parametrize("name", ["select", "env"])
def test_a_factory_file_is_found_or_refused_by_its_name(tmp_path, name):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / f"{name}.py").write_text("from mishaps import Healthy as make\n")
    run = audit(f"sub/{name}.py:make", "--phases", "probe", cwd=tmp_path)
    assert (run.status, "rename it" in run.stderr) == ((2, True) if name == "select" else (0, False))

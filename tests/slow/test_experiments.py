import json

import pytest
from harness import TESTS, envaudit

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "status", "verdicts"), [("chunks", 1, ["equivalent", "worse"]), ("mujoco", 0, ["equivalent"])]
)
def test_the_examples(name, status, verdicts, tmp_path):
    spec = TESTS.parent / "examples" / name / "experiment.toml"
    done = envaudit("experiment", "run", spec, "--runtime", "venv", "--json", cwd=tmp_path)
    assert done.status == status, done.stderr
    assert [arm["contrasts"]["return"]["verdict"] for arm in json.loads(done.stdout)["arms"][1:]] == verdicts
    assert envaudit("site", cwd=tmp_path).status == 0
    assert list(tmp_path.glob(f"results/site/experiments/{name}*.html"))

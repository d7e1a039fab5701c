import pytest
from harness import audit_zoo, zoo_mistakes


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return audit_zoo(tmp_path_factory.mktemp("zoo"), "--budget", 0.3)


def test_every_case_gets_its_verdict_cause_and_reproducer(rows):
    assert len(rows) == 36 and zoo_mistakes(rows) == {}


def test_a_seed_without_effect_is_noted_only_there(rows):
    noted = [name for name, row in rows.items() if any(note["kind"] == "seed-has-no-effect" for note in row["notes"])]
    assert noted == ["Zoo/Case21-v0"]


@pytest.mark.parametrize(("case", "step"), [("01", 0), ("04", 1), ("06", 30), ("14", 20), ("16", 80), ("22", 701)])
def test_the_step_is_exact(rows, case, step):
    assert rows[f"Zoo/Case{case}-v0"]["findings"][0]["step"] == step

import pytest
from harness import audit, zoo_answers

ANSWERS = [answer for answer in zoo_answers() if answer["verdict"] not in ("leaky", "aliased")]
HANGING = [answer["target"] for answer in ANSWERS if answer["verdict"] == "timeout"]


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Only the cases that hang get a short timeout, so that a slow machine cannot fail the others."""
    shared = ("--import", "faultzoo", "--phases", "replay", "--memory-mb", 600)
    others = [answer["target"] for answer in ANSWERS if answer["target"] not in HANGING]
    hanging = audit(*HANGING, *shared, "--timeout", 3, cwd=tmp_path_factory.mktemp("zoo"))
    return {**hanging.rows, **audit(*others, *shared, cwd=tmp_path_factory.mktemp("zoo")).rows}


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda answer: answer["target"])
def test_case(rows, answer):
    row = rows[answer["target"]]
    assert (row["verdict"], row["description"]["api"]) == (answer["verdict"], answer["api"])
    if answer["field"]:
        assert row["findings"][0]["field"].startswith(answer["field"])


@pytest.mark.parametrize(("case", "step"), [("01", 0), ("04", 1), ("06", 30), ("14", 20), ("16", 80), ("22", 701)])
def test_the_step_is_exact(rows, case, step):
    assert rows[f"Zoo/Case{case}-v0"]["findings"][0]["step"] == step

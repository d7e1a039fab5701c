"""The table of phases, and what is held against it."""

import re

import pytest
from harness import TESTS

from envaudit.audit.cases import Evidence
from envaudit.audit.checks import PHASES, TABLE, Stage, with_needs
from envaudit.audit.checks.base import Check, checks_of


def test_the_docs_list_every_phase_in_its_order():
    pages = "\n".join(path.read_text() for path in (TESTS.parent / "docs").glob("*.md"))
    (table,) = re.findall(r"^\| Phase \| What it does \|\n(?:\|.*\n)+", pages, re.MULTILINE)
    assert tuple(re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE)) == PHASES


def test_each_row_names_a_check_and_phases_that_exist():
    assert [phase.name for phase in TABLE if phase.stage in (Stage.FIRST, Stage.LAST)] == ["probe", "perf"]
    assert [phase.name for phase in TABLE if phase.check is None] == ["probe", "perf"]
    assert len(set(PHASES)) == len(PHASES) and {need for phase in TABLE for need in phase.needs} <= set(PHASES)
    for check, names in checks_of(PHASES).items():
        assert issubclass(check, Check) and len({phase.stage for phase in TABLE if phase.name in names}) == 1


@pytest.mark.parametrize(
    ("asked", "planned"),
    [
        ("list perf", "probe perf"),
        ("check", "probe check"),
        ("notes aliasing", "probe gen aliasing notes"),
        ("siblings", "probe gen replay siblings"),
    ],
)
def test_a_phase_brings_what_it_needs(asked, planned):
    assert with_needs(asked.split()) == tuple(planned.split())


def test_the_evidence_of_a_check_in_the_background_joins_the_rest():
    ours, apart = Evidence(), Evidence()
    ours.note("odd", "first")
    ours.cover(steps=5)
    apart.note("odd", "second")
    apart.skip("notes", "a play did not come through")
    ours.take_over(apart)
    assert (ours.notes["odd"].detail, ours.coverage.steps, list(ours.coverage.skipped)) == ("first", 5, ["notes"])

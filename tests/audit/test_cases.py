import pytest

from envaudit.audit.cases import Case, Dossier, failure_finding
from envaudit.core.jobs import Ending, Failure

PLACES = (" at numpy/_core/numeric.py:233 in ones", " at env.py:61 in step", "")
MEMORY = (Ending.MEMORY, "passed the memory limit of 600 MB")
TIME = (Ending.TIMEOUT, "no progress for 5 s")


def count(*failures):
    dossier = Dossier()
    dossier.add(*(Case(failure_finding(failure, "gen"), (), failure=failure) for failure in failures))
    return len(dossier.cases)


@pytest.mark.parametrize(("ending", "message"), [MEMORY, TIME])
def test_a_passed_limit_is_one_fault_on_whichever_line(ending, message):
    assert count(*(Failure(ending, message + place, "play") for place in PLACES)) == 1


def test_other_limits_and_stages_are_other_faults():
    assert count(*(Failure(*limit, stage) for limit in (MEMORY, TIME) for stage in ("make", "play"))) == 4


def test_errors_on_other_lines_are_other_faults():
    assert count(*(Failure(Ending.RAISED, "KeyError: 1" + place, "play") for place in PLACES)) == 3

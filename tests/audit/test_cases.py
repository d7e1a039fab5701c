import pytest

from envaudit.audit.cases import Case, Evidence, failure_finding
from envaudit.core.jobs import Ending, Failure, Place, Reply, Status
from envaudit.runs.reuse import is_lasting
from envaudit.worker.failures import of_exception

PLACES = (Place("numpy/_core/numeric.py", 233, "ones"), Place("my env.py", 61, "step"), None)
MEMORY = (Ending.MEMORY, "passed the memory limit of 600 MB")
TIME = (Ending.TIMEOUT, "no progress for 5 s")


def count(*failures):
    evidence = Evidence()
    evidence.add(*(Case(failure_finding(failure, "gen"), (), failure=failure) for failure in failures))
    return len(evidence.cases)


@pytest.mark.parametrize(("ending", "message"), [MEMORY, TIME])
def test_a_passed_limit_is_one_fault_on_whichever_line(ending, message):
    assert count(*(Failure(ending, f"{message} at {place}", "play", place=place) for place in PLACES)) == 1


def test_other_limits_and_stages_are_other_faults():
    assert count(*(Failure(*limit, stage) for limit in (MEMORY, TIME) for stage in ("make", "play"))) == 4


def test_errors_on_other_lines_are_other_faults():
    assert count(*(Failure(Ending.RAISED, "KeyError: 1", "play", "KeyError", place) for place in PLACES)) == 3


def test_one_kind_of_error_on_one_line_is_one_fault_whatever_it_says():
    errors = [("KeyError", "1"), ("KeyError", "2 at env.py:9 in reset"), ("IndexError", "1")]
    assert count(*(Failure(Ending.RAISED, text, "play", kind, PLACES[1]) for kind, text in errors)) == 2


@pytest.mark.parametrize(
    ("statement", "error_type", "is_of_system"),
    [
        ("{}[1]", "KeyError", False),
        ("open('/no/such/file')", "FileNotFoundError", True),
        ("raise RuntimeError('no level') from OSError(5, 'failed')", "RuntimeError", True),
        ("raise RuntimeError('libGL.so.1: cannot open shared object file')", "RuntimeError", True),
    ],
)
def test_a_failure_holds_its_type_and_place_and_whether_it_may_pass(statement, error_type, is_of_system):
    environment, adapter = {}, {"__name__": "envaudit.worker.apis"}
    exec(compile(f"def step():\n    {statement}", "my env.py", "exec"), environment)
    with pytest.raises(Exception) as caught:
        exec("step()", {**adapter, "step": environment["step"]})
    failure = of_exception(caught.value, "play")
    assert (failure.ending, failure.error_type) == (Ending.RAISED, error_type)
    assert failure.place == Place("my env.py", 2, "step") and failure.message.endswith(" at my env.py:2 in step")
    assert is_lasting(Reply(None, Status(failure=failure))) != is_of_system

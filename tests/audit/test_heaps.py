from types import SimpleNamespace

import pytest

from envaudit.audit.diagnosis.causes import CauseFinder
from envaudit.audit.in_stack.chance import Variation


@pytest.mark.parametrize(
    ("results", "follows"),
    [("aabaaaa" * 3, True), ("a" * 21, False), ("aabaaaa" * 2 + "a" * 7, False), ("aab" + "a" * 18, False)],
)
def test_the_heap_is_a_cause_only_if_each_heap_keeps_its_own_result(results, follows):
    class Scripted(CauseFinder):
        def __init__(self):
            self._control, self._step = Variation(), 0
            self._runner = SimpleNamespace(part=lambda a, b: None if a.result == b.result else SimpleNamespace(step=0))

        def _run(self, variations):
            done = SimpleNamespace(complete=True)
            return [
                SimpleNamespace(result=result, trajectory=done) for result, _ in zip(results, variations, strict=True)
            ]

    assert Scripted()._follows_the_heap() is follows

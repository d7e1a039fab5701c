"""The arithmetic of timing and counting, on clocks and counters that the test moves."""

import collections
import contextlib
import os
import types

import pytest

from envaudit.core.jobs import Request
from envaudit.core.measurement import RESET, STEP
from envaudit.core.target import FACTORY, Target
from envaudit.runs.costs.counting import as_far_as_alike
from envaudit.runs.machine import claimed_core
from envaudit.trajectory.encoding import action_encoder
from envaudit.trajectory.play import Play
from envaudit.worker.job import Phase
from envaudit.worker.jobs.costs import time_calls, with_least_waiting
from envaudit.worker.jobs.counts import Mark
from envaudit.worker.jobs.functions import Tracer
from envaudit.worker.process import clock, counters
from envaudit.worker.process.clock import Usage, split_idle
from envaudit.worker.process.journal import Journal
from envaudit.worker.workbench import Workbench


class Ticks:
    now = waited_seconds = 0.0

    def __call__(self):
        return self.now


class Ticking:
    action_space, steps = None, 0

    def __init__(self, ticks):
        self.ticks = ticks

    def reset(self, seed=None):
        self.ticks.now += 0.004
        return 0, {}

    def step(self, action):
        self.ticks.now += 0.001
        self.ticks.waited_seconds += 0.00025
        self.steps += 1
        return 0, 0.0, self.steps % 10 == 0, False, {}


def test_the_resets_between_episodes_are_no_part_of_a_step(monkeypatch):
    ticks, journal = Ticks(), Journal.create()
    monkeypatch.setattr("envaudit.worker.making._creator", lambda target: lambda: Ticking(ticks))
    phase = Phase(Request("", {}, Target("t", FACTORY, "t", "t", "t")), b"", journal)
    bench = Workbench(phase, Play(0, 30, (action_encoder().encode(0),) * 30), ticks)
    step, reset = time_calls(bench, ticks, STEP, 100), time_calls(bench, ticks, RESET, 8)
    journal.take()
    assert (step.value, step.waited, reset.value, reset.waited) == pytest.approx((0.001, 0.00025, 0.004, 0))


@pytest.mark.parametrize(
    ("after", "lost", "waited"),
    [
        (Usage(10, 0, 0), 0, 0),
        (Usage(2, 0, 8), 8, 0),  # others had the core
        (Usage(2, 0, 0), 8, 0),  # the host of a virtual machine had it
        (Usage(2, 1, 0), 0, 8),  # it slept
        (Usage(2, 1, 5), 5, 3),  # it slept, and then had to queue
        (Usage(20, 1, 0), 0, 0),  # two threads on two cores
    ],
)
def test_waiting_is_told_from_the_time_of_other_jobs(after, lost, waited):
    assert split_idle(Usage(0, 0, 0), after, 10) == (lost, waited)


@pytest.mark.parametrize(("has_children", "readings"), [(False, [1, 3, 6]), (True, [1, 10, 15])])
def test_the_clock_stands_still_while_others_have_the_core(monkeypatch, has_children, readings):
    now = types.SimpleNamespace(wall=0, usage=Usage(0, 0, 0))
    monkeypatch.setattr(clock, "perf_counter", lambda: now.wall)
    monkeypatch.setattr(clock.OwnClock, "_read_usage", lambda _: now.usage)
    monkeypatch.setattr(clock.processes, "is_parent", lambda: has_children)
    own, found = clock.OwnClock(), []
    for now.wall, now.usage in ((1, Usage(1, 0, 0)), (10, Usage(3, 0, 7)), (15, Usage(4, 1, 9))):
        found.append(own())
    assert found == readings and own.waited_seconds == readings[-1] - 4


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="processes cannot be bound to a core")
def test_two_runs_never_time_on_one_core():
    with contextlib.ExitStack() as runs:
        cores = [runs.enter_context(claimed_core()) for _ in range(len(os.sched_getaffinity(0)) + 1)]
    taken = [core for core in cores if core is not None]  # other tests may hold some
    assert cores[-1] is None and len(set(taken)) == len(taken) and set(taken) <= os.sched_getaffinity(0)


def test_a_counter_of_the_kernel_counts_only_while_it_is_on():
    """Few test machines count instructions. The kernel's count of CPU nanoseconds is read in the same way."""
    try:
        counter = counters.ProcessorCounter(event=(1, 1))
    except counters.CannotCount as error:
        pytest.skip(str(error))
    with contextlib.closing(counter):
        sum(range(100_000))
        before = counter.take()
        counter.toggle()
        sum(range(100_000))
        counter.toggle()
        during = counter.take()
        sum(range(100_000))
        assert (before, counter.take()) == (0, 0) and during > 0


DUMP = """
summary: 160
ob=/lib/libsim.so.3.2
fl=???
fn=solve.part.0
0 100
cob=/lib/libm.so.6
cfn=exp
calls=2 0
0 40
+2 10
fn=solve'2
* 10
ob=/lib/libm.so.6
fn=0x0000000000012345
12 40
"""


def test_a_function_is_not_charged_with_what_it_calls():
    assert counters.functions_in(DUMP) == collections.Counter({"libsim:solve": 120, "libm:": 40})


def test_a_count_holds_as_far_as_the_play_went_as_it_does_uncounted():
    def marks(*outcomes):
        encode = action_encoder().encode
        return [Mark(4 << place, 9, ended, encode(({"x": x}, 1)).hex()) for place, (ended, x) in enumerate(outcomes)]

    counted = marks((0, 1.0), (0, 2.0), (1, 3.0), (1, 4.0))
    assert as_far_as_alike(counted, marks((0, 1.0), (0, 2.0 + 1e-9), (0, 3.0), (1, 4.0))) == counted[:2]
    assert as_far_as_alike(counted, marks((0, 1.0), (0, 2.1), (1, 3.0), (1, 4.0))) == counted[:1]
    assert as_far_as_alike(counted[3:], counted) == counted[3:]


def inner(times):
    for _ in range(times):
        len("")


def outer(times):
    inner(times)
    inner(times)


def test_calls_and_bytecodes_are_counted_exactly():
    found = []
    for times in (10, 20, 30):
        tracer = Tracer()
        tracer.switch()
        outer(times)
        tracer.switch()
        found.append({label.rpartition(":")[2]: work for label, work in tracer.work().items()})
    assert [(each["outer"].calls, each["inner"].calls, each["builtins.len"].calls) for each in found] == [
        (1, 2, 20),
        (1, 2, 40),
        (1, 2, 60),
    ]
    first, second, third = (each["inner"].bytecodes for each in found)
    assert second - first == third - second > 0
    assert found[0]["outer"].below == found[0]["outer"].bytecodes + first


@pytest.mark.parametrize(("sleep", "further"), [(0, 2), (0.004, 8)])
def test_a_make_keeps_only_the_waiting_that_each_one_has(sleep, further):
    waits = [sleep + queued for queued in (0.02, 0.015, 0, *[0.01] * 9)]
    first, *others = [(0.005 + waited, waited) for waited in waits]
    more = iter(others)
    assert with_least_waiting([first], more) == [pytest.approx((0.005 + sleep, sleep))]
    assert len(others) - len(list(more)) == further

"""Counts a workload's instructions. A count belongs to a stack and a play: it is kept, and needs no idle core."""

import hashlib
import itertools
import json
from dataclasses import replace

import numpy as np

from envaudit.core.codec import from_json, to_json
from envaudit.core.jobs import Failure, Limits
from envaudit.core.measurement import TIMES, Counts
from envaudit.runs.costs.timing import ONLY_ONE, Workload
from envaudit.runs.reuse import Answer
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.stacks.runtime import Stack
from envaudit.stats import Array
from envaudit.trajectory.decoding import node_of
from envaudit.trajectory.numbers import as_numbers, leaves
from envaudit.trajectory.play import pack_plays
from envaudit.worker.jobs.counts import MARKS, CountJob, FindCounterJob, Found, Mark, RehearsalJob
from envaudit.worker.process.counters import VALGRIND, functions_in

FIRST_HASH_SEED, SECOND_HASH_SEED, THIRD_HASH_SEED = 1, 3, 5
_MOST_START_SECONDS, _MOST_CALL_SECONDS = 8.0, 0.5
"""Of CPU time. Under Valgrind the start takes five times as long, and a call fifty times."""
_TOLERANCE = 1e-4
_HELPED = "other threads or processes do part of the work"
_UNKNOWN_INSTRUCTION = "this Valgrind does not know an instruction that the environment uses; a newer one may"


def counter_of(session: Session[Settings], stack: Stack) -> Found:
    wanted = session.options.chosen_counter
    if wanted == "none":
        return Found(problem="counting is switched off")
    if stack not in session.counters:
        reply = session.ask(stack, FindCounterJob(allows_processor=wanted == "auto"))
        session.counters[stack] = Found(problem=reply.failure.message) if reply.failure else reply.facts
    return session.counters[stack]


def start_counter(session: Session[Settings], subject: Subject) -> None:
    """An interpreter takes seconds to start under Valgrind, which other work can fill."""
    if counter_of(session, subject.stack).counter.startswith(VALGRIND):
        session.warm(_for_counter(session, subject, under_valgrind=True), FIRST_HASH_SEED)


def _for_counter(session: Session[Settings], subject: Subject, under_valgrind: bool) -> Subject:
    given = session.options.limits
    limits = Limits(max(given.timeout_seconds, Limits().timeout_seconds), given.memory_mb + 1024)
    return replace(subject, under_valgrind=under_valgrind, limits=limits)


def count(session: Session[Settings], workload: Workload) -> Counts:
    """For as many calls as make a steady figure."""
    return _kept(session, workload, FIRST_HASH_SEED, None)


def count_again(session: Session[Settings], workload: Workload, calls: dict[str, int], hash_seed: int) -> Counts:
    """Just so many calls, in another interpreter, and with the native functions that the instructions were spent in."""
    return _kept(session, workload, hash_seed, calls)


def _kept(session: Session[Settings], workload: Workload, hash_seed: int, calls: dict[str, int] | None) -> Counts:
    subject, found = workload.subject, counter_of(session, workload.subject.stack)
    if not found.counter:
        return Counts(missing=dict.fromkeys(TIMES, found.problem))
    actions = hashlib.sha256(pack_plays([workload.play.bare])).hexdigest()[:16]
    question = json.dumps(["count", found.counter, actions, hash_seed, calls])

    def find() -> Answer:
        counts = _counted(session, workload, found.counter.startswith(VALGRIND), hash_seed, calls)
        return Answer(to_json(replace(counts, counter=found.counter, actions=actions)))

    key = (subject.stack, subject.copy, json.dumps(to_json(subject.target)), question)
    if key not in session.counts:
        session.counts[key] = from_json(Counts, session.answer([subject], question, find, on_any_machine=True).facts)
    return session.counts[key]


def _counted(
    session: Session[Settings], workload: Workload, under_valgrind: bool, hash_seed: int, calls: dict[str, int] | None
) -> Counts:
    subject, body = workload.subject, pack_plays([workload.play.bare])
    missing = {} if calls else _unfit(session, workload)
    most = calls or {name: MARKS[name][-1] for name in TIMES if name not in missing}
    if not most:
        return Counts(missing=missing)
    job = CountJob(most, under_valgrind, lists_functions=calls is not None)
    counted = session.run(_for_counter(session, subject, under_valgrind), job, hash_seed, body)
    if counted.failure and under_valgrind and counted.failure.error_type == "SIGILL":
        return Counts(missing={**dict.fromkeys(most, _UNKNOWN_INSTRUCTION), **missing})
    if counted.failure:
        return Counts(missing={**dict.fromkeys(most, _failed(counted.failure)), **missing})
    reached = {name: marks[-1].calls for name, marks in counted.facts.by_cost.items()}
    rehearsed = session.run(subject, RehearsalJob(reached), hash_seed, body)
    if rehearsed.failure:
        return Counts(missing={**dict.fromkeys(most, _failed(rehearsed.failure)), **missing})
    totals = {}
    for name in most:
        marks = counted.facts.by_cost.get(name, [])
        alike = as_far_as_alike(marks, rehearsed.facts.by_cost.get(name, []))
        if name in rehearsed.facts.helped:
            missing[name] = _HELPED
        elif not alike:
            missing[name] = "the counted calls did not do the same as without the counter" if marks else ONLY_ONE
        else:
            totals[name] = tuple((mark.calls, mark.instructions) for mark in alike)
    functions = {name: dict(functions_in(dump)) for name, dump in counted.facts.dumps.items()}
    return Counts(totals=totals, missing=missing, functions=functions)


def _unfit(session: Session[Settings], workload: Workload) -> dict[str, str]:
    """Why some costs are not worth counting, from a rehearsal of their first calls."""
    first = {name: MARKS[name][0] for name in TIMES}
    reply = session.run(workload.subject, RehearsalJob(first), FIRST_HASH_SEED, pack_plays([workload.play.bare]))
    if reply.failure:
        return dict.fromkeys(TIMES, _failed(reply.failure))
    missing = {}
    for name in TIMES:
        if name not in reply.facts.by_cost:
            missing[name] = ONLY_ONE
        elif name in reply.facts.helped:
            missing[name] = _HELPED
        elif reply.facts.start_cpu_seconds > _MOST_START_SECONDS or reply.facts.cpu_seconds[name] > _MOST_CALL_SECONDS:
            missing[name] = "it is too slow to count"
    return missing


def _failed(failure: Failure) -> str:
    return f"the count failed: {failure.message}"


def as_far_as_alike(counted: list[Mark], rehearsed: list[Mark]) -> list[Mark]:
    """Valgrind hides some of the processor's instructions, so last digits can differ, and chaos can make them grow."""
    by_calls = {mark.calls: mark for mark in rehearsed}
    return list(
        itertools.takewhile(lambda mark: mark.calls in by_calls and _is_like(mark, by_calls[mark.calls]), counted)
    )


def _is_like(ours: Mark, theirs: Mark) -> bool:
    left, right = _numbers(ours), _numbers(theirs)
    if ours.episodes != theirs.episodes or left.shape != right.shape:
        return False
    return np.allclose(left, right, _TOLERANCE, _TOLERANCE, equal_nan=True)


def _numbers(mark: Mark) -> Array:
    parts = leaves("", node_of(bytes.fromhex(mark.outcome))) if mark.outcome else ()
    arrays = (as_numbers(part) for _, part in parts)
    return np.concatenate([[], *(array.astype(float).ravel() for array in arrays if array is not None)])

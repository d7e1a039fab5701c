"""The nodes that a run holds. Each gets tasks as it has room, and those of a lost one go to another."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from envaudit.core.errors import EnvauditError
from envaudit.core.text import counted, one_line
from envaudit.core.threads import aside, together
from envaudit.runs.cluster.node import Node, Report
from envaudit.runs.conditions.inputs import Inputs
from envaudit.runs.folder.log import RunLog
from envaudit.stacks.cache import code_digest
from envaudit.stacks.runtime import Say

START_SECONDS, CLOSE_SECONDS = 120, 40
MOST_LOSSES = 3
"""A task that has seen so many nodes go may be what ends them."""
_TASKS_A_WORKER = 3
_BUSY: set[str] = set()
"""The nodes that were waited for in vain. A command with many sessions, such as `history`, does that only once."""


class NodeLost(Exception):
    pass


@dataclass(eq=False)
class Member:
    name: str
    workers: int
    actor: Any
    host: str = ""
    tasks: int = 0
    cpu_seconds: dict[str, float] = field(default_factory=dict)


class Crew:
    def __init__(self, workers: int | None, say: Say, log: RunLog, add_inputs: Callable[[Inputs], None]) -> None:
        """Each member reserves all the CPUs of its node, so that Ray puts no other work beside a timing."""
        self._say, self._log, self._changed, self._is_closed = say, log, threading.Condition(), False
        self._add_inputs = add_inputs
        self.everyone: list[Member] = []
        for node in sorted(ray.nodes(), key=lambda each: str(each["NodeID"])):
            if node["Alive"] and node["NodeID"][:8] not in _BUSY and (cpus := node["Resources"].get("CPU", 0)) >= 1:
                own = workers or int(cpus)
                actor = ray.remote(Node).options(
                    num_cpus=cpus,
                    max_concurrency=own * _TASKS_A_WORKER + 16,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
                )
                self.everyone.append(Member(node["NodeID"][:8], own, actor.remote()))
        self.members = list(self.everyone)

    def muster(self) -> None:
        calls = {member: member.actor.describe.remote() for member in self.members}
        ready, _ = ray.wait(list(calls.values()), num_returns=len(calls), timeout=START_SECONDS) if calls else ([], [])
        for member, call in calls.items():
            if call not in ready:
                _BUSY.add(member.name)
                self._lose(member, f"was not free within {START_SECONDS} s")
                continue
            try:
                code, member.host = ray.get(call)
            except RayError as error:
                self._lose(member, f"cannot run envaudit ({one_line(str(error).strip().splitlines()[-1], 200)})")
                continue
            if code != code_digest():
                self._lose(member, "has another version of envaudit")
        if not self.members:
            _BUSY.clear()
            raise EnvauditError("the cluster has no node with free CPUs and this version of envaudit")

    def ask(self, member: Member, method: str, *arguments: Any) -> Report:
        try:
            report: Report = ray.get(member.actor.serve.remote(method, *arguments))
        except RayError as error:
            if self._is_closed:
                raise CancelledError from error
            if isinstance(error, ray.exceptions.RayTaskError) and not isinstance(error, RayActorError):
                raise EnvauditError(f"the node {member.name} failed with {one_line(repr(error.cause), 400)}") from error
            self._lose(member, "was lost, and its work goes to the others")
            raise NodeLost from error
        member.cpu_seconds = max(member.cpu_seconds, report.cpu_seconds, key=lambda each: sum(each.values()))
        self._log.extend(f"{line.rstrip(chr(10))}\tnode {member.name}\n" for line in report.logged)
        self._add_inputs(report.inputs)
        for line in report.said:
            self._say(f"Node {member.name}: {line}")
        return report

    def listen(self, hear: Callable[[Any], None]) -> None:
        """Passes on what the members' tasks tell, for as long as each lives."""

        def listen_to(member: Member) -> None:
            with suppress(RayError):
                while not self._is_closed:
                    hear(ray.get(member.actor.news.remote()))

        for member in self.members:
            aside(partial(listen_to, member))

    def ask_all(self, method: str, arguments: Callable[[Member], tuple[Any, ...]]) -> dict[Member, Any]:
        """An error that all nodes meet is the run's own. One that only some meet is that of the cluster."""

        def ask(member: Member) -> Report | None:
            with suppress(NodeLost):
                return self.ask(member, method, *arguments(member))
            return None

        members = list(self.members)
        answers = zip(members, together([partial(ask, member) for member in members]), strict=True)
        reports = {member: report for member, report in answers if report is not None}
        self._require_members()
        for member, report in reports.items():
            if report.error is not None:
                is_shared = all(each.error for each in reports.values())
                raise report.error if is_shared else EnvauditError(f"on the node {member.name}: {report.error}")
        return {member: report.value for member, report in reports.items()}

    def run(self, is_alone: bool, *arguments: Any) -> Any:
        for _ in range(MOST_LOSSES):
            with suppress(NodeLost), self._member(is_alone) as member:
                report = self.ask(member, "run", *arguments)
                if report.error is not None:
                    raise report.error
                return report.value
        raise EnvauditError(f"{counted(MOST_LOSSES, 'node')} were lost while they did the same task")

    @contextmanager
    def _member(self, is_alone: bool) -> Iterator[Member]:
        def has_room(member: Member) -> bool:
            if is_alone:  # two nodes may be one machine
                return not any(each.tasks for each in self.members if each.host == member.host)
            return member.tasks < member.workers * _TASKS_A_WORKER

        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or not self.members or any(map(has_room, self.members)))
            self._require_members()
            member = min(filter(has_room, self.members), key=lambda each: each.tasks / each.workers)
            member.tasks += 1
        try:
            yield member
        finally:
            with self._changed:
                member.tasks -= 1
                self._changed.notify_all()

    def _require_members(self) -> None:
        if self._is_closed:
            raise CancelledError
        if not self.members:
            raise EnvauditError("every node of the cluster was lost")

    def _lose(self, member: Member, reason: str) -> None:
        with self._changed:
            if member in self.members:
                self._say(f"The node {member.name} {reason}")
                ray.kill(member.actor)
                self.members.remove(member)
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        if calls := [member.actor.close.remote() for member in self.members if member.host]:
            ray.wait(calls, num_returns=len(calls), timeout=CLOSE_SECONDS)
        for member in self.members:
            ray.kill(member.actor)

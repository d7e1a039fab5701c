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
from envaudit.core.threads import together
from envaudit.runs.cluster.node import Node, Report
from envaudit.runs.conditions.inputs import Inputs
from envaudit.runs.progress import RunLog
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
class RemoteNode:
    name: str
    workers: int
    actor: Any
    host: str = ""
    tasks: int = 0
    cpu_seconds: dict[str, float] = field(default_factory=dict)


class Scheduler:
    def __init__(self, workers: int | None, say: Say, log: RunLog, add_inputs: Callable[[Inputs], None]) -> None:
        """It reserves all the CPUs of each node, so that Ray puts no other work beside a timing."""
        self._say, self._log, self._add_inputs = say, log, add_inputs
        self._changed = threading.Condition()
        self._is_closed = False
        self.all_nodes: list[RemoteNode] = []
        for about in sorted(ray.nodes(), key=lambda about: str(about["NodeID"])):
            if about["Alive"] and about["NodeID"][:8] not in _BUSY and (cpus := about["Resources"].get("CPU", 0)) >= 1:
                own = workers or int(cpus)
                actor = ray.remote(Node).options(
                    num_cpus=cpus,
                    max_concurrency=own * _TASKS_A_WORKER + 16,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(about["NodeID"], soft=False),
                )
                self.all_nodes.append(RemoteNode(about["NodeID"][:8], own, actor.remote()))
        self.live_nodes = list(self.all_nodes)

    def drop_unfit_nodes(self) -> None:
        calls = {node: node.actor.describe.remote() for node in self.live_nodes}
        ready, _ = ray.wait(list(calls.values()), num_returns=len(calls), timeout=START_SECONDS) if calls else ([], [])
        for node, call in calls.items():
            if call not in ready:
                _BUSY.add(node.name)
                self._lose(node, f"was not free within {START_SECONDS} s")
                continue
            try:
                code, node.host = ray.get(call)
            except RayError as error:
                self._lose(node, f"cannot run envaudit ({one_line(str(error).strip().splitlines()[-1], 200)})")
                continue
            if code != code_digest():
                self._lose(node, "has another version of envaudit")
        if not self.live_nodes:
            _BUSY.clear()
            raise EnvauditError("the cluster has no node with free CPUs and this version of envaudit")

    def ask(self, node: RemoteNode, method: str, *arguments: Any) -> Report:
        try:
            report: Report = ray.get(node.actor.serve.remote(method, *arguments))
        except RayError as error:
            if self._is_closed:
                raise CancelledError from error
            if isinstance(error, ray.exceptions.RayTaskError) and not isinstance(error, RayActorError):
                raise EnvauditError(f"the node {node.name} failed with {one_line(repr(error.cause), 400)}") from error
            self._lose(node, "was lost, and its work goes to the others")
            raise NodeLost from error
        node.cpu_seconds = max(node.cpu_seconds, report.cpu_seconds, key=lambda seconds: sum(seconds.values()))
        self._log.extend(f"{line.rstrip(chr(10))}\tnode {node.name}\n" for line in report.logged)
        self._add_inputs(report.inputs)
        for line in report.said:
            self._say(f"Node {node.name}: {line}")
        return report

    def listen(self, node: RemoteNode, hear: Callable[[Any], None]) -> None:
        """Passes on what the node's tasks tell, for as long as it lives."""
        with suppress(RayError):
            while not self._is_closed:
                hear(ray.get(node.actor.news.remote()))

    def ask_all(self, method: str, arguments: Callable[[RemoteNode], tuple[Any, ...]]) -> dict[RemoteNode, Any]:
        """An error that all nodes meet is the run's own. One that only some meet is that of the cluster."""

        def ask(node: RemoteNode) -> Report | None:
            with suppress(NodeLost):
                return self.ask(node, method, *arguments(node))
            return None

        live_nodes = list(self.live_nodes)
        answers = zip(live_nodes, together([partial(ask, node) for node in live_nodes]), strict=True)
        reports = {node: report for node, report in answers if report is not None}
        self._require_live_nodes()
        for node, report in reports.items():
            if report.error is not None:
                is_shared = all(other.error for other in reports.values())
                raise report.error if is_shared else EnvauditError(f"on the node {node.name}: {report.error}")
        return {node: report.value for node, report in reports.items()}

    def run(self, is_alone: bool, *arguments: Any) -> Any:
        for _ in range(MOST_LOSSES):
            with suppress(NodeLost), self._free_node(is_alone) as node:
                report = self.ask(node, "run", *arguments)
                if report.error is not None:
                    raise report.error
                return report.value
        raise EnvauditError(f"{counted(MOST_LOSSES, 'node')} were lost while they did the same task")

    @contextmanager
    def _free_node(self, is_alone: bool) -> Iterator[RemoteNode]:
        def has_room(node: RemoteNode) -> bool:
            if is_alone:  # two nodes may be one machine
                return not any(other.tasks for other in self.live_nodes if other.host == node.host)
            return node.tasks < node.workers * _TASKS_A_WORKER

        with self._changed:
            self._require_live_nodes()
            while not any(map(has_room, self.live_nodes)):
                self._changed.wait()
                self._require_live_nodes()
            node = min(filter(has_room, self.live_nodes), key=lambda free: free.tasks / free.workers)
            node.tasks += 1
        try:
            yield node
        finally:
            with self._changed:
                node.tasks -= 1
                self._changed.notify_all()

    def _require_live_nodes(self) -> None:
        if self._is_closed:
            raise CancelledError
        if not self.live_nodes:
            raise EnvauditError("every node of the cluster was lost")

    def _lose(self, node: RemoteNode, reason: str) -> None:
        with self._changed:
            if node in self.live_nodes:
                self._say(f"The node {node.name} {reason}")
                ray.kill(node.actor)
                self.live_nodes.remove(node)
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        if calls := [node.actor.close.remote() for node in self.live_nodes if node.host]:
            ray.wait(calls, num_returns=len(calls), timeout=CLOSE_SECONDS)
        for node in self.live_nodes:
            ray.kill(node.actor)

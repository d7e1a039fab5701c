"""A job: a typed request, the typed facts that answer it, and the work in between, declared together."""

from __future__ import annotations

import pkgutil
import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, cast, get_args

from envaudit.core.codec import from_json, to_json
from envaudit.core.jobs import Ending, Facts, Failure, Limits, Reply, Request
from envaudit.core.target import Target
from envaudit.worker.process.journal import Journal


@dataclass(frozen=True)
class NoFacts:
    """Those of a job whose work is all in its journal or in files."""


@dataclass(frozen=True)
class Phase(Generic[Facts]):
    """One run of a job, as its own process sees it."""

    request: Request
    body: bytes
    """Bulk input that is no JSON, such as plays."""
    journal: Journal

    @property
    def subject(self) -> Target:
        if self.request.target is None:
            raise ValueError(f"{self.request.job} needs a target")
        return self.request.target

    def report(self, facts: Facts) -> None:
        """Adds the fields that are given to those reported before. They reach the host even if the process dies."""
        self.journal.report(facts)


@dataclass(frozen=True)
class Job(Generic[Facts]):
    """The host makes one, and a process of a stack calls its `run`. Its fields are its arguments.

    `Facts` is a dataclass with a default for each field, as a phase may end before it has reported it. The host
    imports a job's module too, so that imports the stack's packages only inside its functions.
    """

    is_measurement: ClassVar[bool] = False
    """The files that it uses are never watched, as that would add to what it measures."""

    def run(self, phase: Phase[Facts]) -> None:
        raise NotImplementedError

    def is_whole(self, facts: Facts) -> bool:
        """Whether the facts may be kept for a later run."""
        return True

    @property
    def label(self) -> str:
        """For the run's log."""
        return "_".join(re.findall("[A-Z][a-z]*", type(self).__name__.removesuffix("Job"))).lower()

    def request(self, target: Target | None, limits: Limits, closes: bool = True) -> Request:
        return Request(f"{type(self).__module__}:{type(self).__name__}", to_json(self), target, limits, closes)

    def read(self, reply: Reply[object]) -> Reply[Facts]:
        (kind,) = get_args(cast(Any, self).__orig_bases__[0])
        try:
            return cast(Reply[Facts], replace(reply, facts=from_json(kind, reply.facts)))
        except TypeError as error:
            failure = Failure(Ending.INTERNAL, f"the reply of the {self.label} phase cannot be read: {error}")
            return cast(Reply[Facts], replace(reply, facts=kind(), status=replace(reply.status, failure=failure)))


def job_of(request: Request) -> Job[Any]:
    return cast(Job[Any], from_json(pkgutil.resolve_name(request.job), request.arguments))

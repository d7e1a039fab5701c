"""The one judgement of a command's result, for its exit status, its reports and the Python API."""

from __future__ import annotations

from collections.abc import Collection
from enum import Enum


class Judgement(Enum):
    PASSED = "passed"
    FAILED = "failed"
    UNJUDGED = "could not judge"

    @classmethod
    def of(cls, has_findings: bool, obstacles: Collection[str]) -> Judgement:
        """`obstacles` say what could not be looked at. A finding is true whatever they are, so it wins."""
        if has_findings:
            return cls.FAILED
        if obstacles:
            return cls.UNJUDGED
        return cls.PASSED

    @property
    def exit_status(self) -> int:
        return {Judgement.PASSED: 0, Judgement.FAILED: 1, Judgement.UNJUDGED: 2}[self]

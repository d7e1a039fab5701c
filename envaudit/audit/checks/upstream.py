"""The check phase: the checker of the target's own library. What it says changes no verdict."""

from envaudit.audit.checks.base import Check, Context
from envaudit.core import protocol
from envaudit.core.jobs import Ending
from envaudit.core.target import UpstreamCheck
from envaudit.worker.jobs.check import CheckJob


class Upstream(Check):
    runs_in_background = True

    def run(self, context: Context) -> None:
        reply = context.runner.session.run(context.runner.subject, CheckJob(), protocol.CHECK_HASH_SEED)
        result = reply.facts.check or UpstreamCheck()
        if reply.failure is not None:
            status = "timeout" if reply.failure.ending is Ending.TIMEOUT else "fail"
            result = UpstreamCheck(status, reply.failure.message)
        context.evidence.row_fields["check"] = result

"""The forms phase: an environment's vector, AEC and Parallel forms, and its statistics, keep their promises."""

import inspect
import pkgutil
from dataclasses import dataclass
from string import Template

from envaudit.audit.cases import Script
from envaudit.audit.checks.base import Check, Context
from envaudit.audit.in_stack.forms import FormJob, FormsObserver
from envaudit.audit.rows import Coverage
from envaudit.core import protocol
from envaudit.trajectory.steadiness import is_info
from envaudit.worker.apis import api_named
from envaudit.worker.embedding import source_of_code

_END = Template("""
if __name__ == "__main__":
    if words := $test(SEED, ACTIONS, make, $other):
        fail(words)
    print("The forms agree.")
""")


@dataclass(frozen=True)
class Tested:
    tests: tuple[str, ...]


class Forms(Check):
    observers = (FormsObserver(),)
    runs_in_background = True

    def run(self, context: Context) -> None:
        runner, evidence, play = context.runner.varied(closes=False), context.evidence, context.references[0].play
        names = dict.fromkeys(name for rollout in context.drawn for name in FormsObserver.facts_of(rollout).names)
        if names and (runner.leniency.tolerance or not all(map(is_info, runner.leniency.ignored))):
            evidence.skip("forms", "its observation or reward is not compared exactly")
            return
        other = api_named(context.description.api).in_other_form(runner.subject.target)
        tested = []
        for name in names:
            test = pkgutil.resolve_name(name)
            title = test.__name__.removesuffix("_fault")
            reply = runner.run(FormJob(name, other), f"forms {title}", protocol.PROBE_HASH_SEED, [play])
            if reply.failure is not None:
                evidence.skip("forms", f"its {title} test failed: {reply.failure.message}")
            elif reply.facts.is_promised:
                tested.append(title)
            if reply.facts.difference is not None:
                end = _END.substitute(test=test.__name__, other="make_other" if other else None)
                shown = play if "actions" in inspect.signature(test).parameters else play.cut(0)
                script = Script(source_of_code(test) + end, shown, protocol.PROBE_HASH_SEED, other)
                evidence.note("forms-differ", reply.facts.difference, script)
        if tested:
            evidence.cover_own("forms", Tested(tuple(tested)))
        elif "forms" not in evidence.coverage.skipped:
            evidence.find_needless("forms", "it has no other form")

    @staticmethod
    def coverage_words(coverage: Coverage) -> list[str]:
        tested = coverage.of("forms", Tested)
        return [f"forms: {', '.join(tested.tests)}"] if tested else []

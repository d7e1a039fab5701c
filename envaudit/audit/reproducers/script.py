"""Writes the source of a case's reproducer."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from envaudit.audit.cases import Case
from envaudit.audit.reproducers import templates
from envaudit.audit.reproducers.literals import actions_source, argument_source, field_source, is_name, named_source
from envaudit.audit.rows import Verdict
from envaudit.core.causes import Cause
from envaudit.core.jobs import Ending, Failure, Limits
from envaudit.core.secrets import variables_for
from envaudit.core.target import FACTORY, Description, Target
from envaudit.core.text import one_line
from envaudit.trajectory.difference import Form, Gap
from envaudit.trajectory.leniency import Leniency
from envaudit.trajectory.play import Play
from envaudit.trajectory.record import FIELDS
from envaudit.worker.apis import Adapter, api_named

_PROCESSES = 10
_DRAWS = {
    Cause.GLOBAL_NUMPY_RNG: "np.random.random()",
    Cause.GLOBAL_PYTHON_RNG: "random.random()",
    Cause.GLOBAL_TORCH_RNG: '"torch" in sys.modules and sys.modules["torch"].rand(1)',
}
_STANDARD_MODULES = (
    *("contextlib", "copy", "faulthandler", "functools", "importlib", "itertools", "json", "os", "random", "resource"),
    *("subprocess", "sys", "tempfile", "threading", "time"),
)


@dataclass(frozen=True)
class Setting:
    """What all the reproducers of one subject share."""

    target: Target
    description: Description
    packages: str
    folders: tuple[tuple[str, ...], tuple[str, ...]] | None
    """Those before the installed packages and those after, from the script's folder; None if it needs none."""
    leniency: Leniency
    limits: Limits
    closes: bool


def script_of(case: Case, setting: Setting) -> str:
    parts = [_make(setting.target)]
    if case.plays:
        parts.append(api_named(setting.description.api).play_source(setting.description))
    if case.script:
        parts += [templates.FAIL, case.script]
    else:
        if case.gap is not None:
            parts += _comparing(case, case.gap, setting.leniency)
        parts += [*_disturbances(case.plays, setting), _scenario(case, setting), *_main(case, setting)]
    constants = [f"FIELDS = {FIELDS!r}".replace("'", '"')] if case.plays else []
    constants += [f"{name} = {actions_source(play.actions or ())}" for name, play in _named_actions(case)]
    if setting.folders is not None:
        before, after = ("".join(f", HERE + {'/' + folder!r}" for folder in part) for part in setting.folders)
        constants[:0] = [
            "HERE = os.path.dirname(os.path.abspath(__file__))",
            'CHOSEN = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))',
            f"sys.path[:] = [*CHOSEN{before}, *sys.path{after}, os.getcwd()]\n",
        ]
    body = "\n\n\n".join(filter(None, ["\n".join(constants), *(part.strip() for part in parts)]))
    imports = "\n".join(f"import {name}" for name in _STANDARD_MODULES if re.search(rf"(?<![\w.]){name}\.\w", body))
    numpy = "import numpy as np" if re.search(r"\bnp\.", body) else ""
    return "\n\n".join(filter(None, [_heading(case, setting), imports, numpy, body])) + "\n"


def _heading(case: Case, setting: Setting) -> str:
    finding = case.finding
    place = "" if finding.seed is None else f"seed {finding.seed}, step {finding.step}: "
    lines = [
        f"{setting.target.id} is {finding.kind.value}: {place}{finding.detail}",
        f"Found by envaudit with {setting.packages}.",
    ]
    if finding.cause is not Cause.UNKNOWN:
        lines.insert(1, f"Cause: {' '.join((finding.cause.value, *finding.places, *finding.attributes))}")
    if variables := variables_for(setting.target.kwargs):
        lines.append(f"It takes its secrets from the variables {', '.join(variables)}.")
    comments = [f"# {piece}" for line in lines for piece in textwrap.wrap(one_line(line, 1000), 116)]
    return "\n".join(['"""Exits with 1 while the fault is there, and with 0 once it is fixed."""', "", *comments])


def _make(target: Target) -> str:
    arguments = [
        f"{name}={argument_source(value)}"
        if is_name(name) and "." not in name
        else f"**{argument_source({name: value})}"
        for name, value in target.kwargs.items()
    ]
    if target.maker == FACTORY:
        library, is_plain = target.module, is_name(f"{target.module}.{target.name}")
        maker = f"{library}.{target.name}" if is_plain else named_source(library, target.name)
    else:
        call = api_named(target.maker).make_call(target)
        library, maker = call.module, f"{call.module}.{call.function}"
        keywords = [f"{name}={value!r}" for name, value in call.keywords.items()]
        arguments = [*map(repr, call.arguments), *keywords, *arguments]
    modules = dict.fromkeys([*target.imports, library])
    imports = "".join(f"    {f'import {name}' if is_name(name) else named_source(name, '')}\n" for name in modules)
    return f"def make():\n{imports}\n    return {maker}({', '.join(arguments)})"


def _comparing(case: Case, gap: Gap, leniency: Leniency) -> list[str]:
    # A whole array is compared, as chance may hit another element next time; unless some of it is to be ignored.
    field, is_whole = field_source(gap.array if gap.array and not leniency.ignored else gap.field)
    plain = 'value.tolist() if hasattr(value, "tolist") else value'
    value = {Form.MEMBERS: "sorted(map(repr, value))", Form.PRESENCE: '"present"', Form.COURSE: '"present"'}.get(
        gap.form if is_whole else Form.VALUE, f"repr({plain})"
    )
    differs = "ours != theirs"
    if (
        leniency.tolerance
        and case.finding.kind is not Verdict.ALIASED
        and _is_number(gap.left)
        and _is_number(gap.right)
    ):
        value, differs = plain, templates.BEYOND_TOLERANCE.substitute(tolerance=leniency.tolerance)
    parts = [templates.READ.substitute(field=field, value=value), templates.COMPARE.substitute(differs=differs)]
    return parts if case.finding.kind is Verdict.ALIASED else [*parts, templates.RECORD]


def _is_number(text: str) -> bool:
    return re.fullmatch(r"-?(\d[\d.]*(e[-+]?\d+)?|nan|inf)", text) is not None


def _disturbances(plays: tuple[Play, ...], setting: Setting) -> Iterator[str]:
    if generators := dict.fromkeys(generator for play in plays for generator in play.draws):
        yield templates.WITH_DRAWS.substitute(draws=", ".join(_DRAWS[generator] for generator in generators))
    if siblings := [play.beside for play in plays if play.beside]:
        close = api_named(setting.description.api).close_line.format(env="other")
        yield templates.WITH_SIBLING.substitute(closing=f"\n        {close}" if siblings[0].closes else "")


def _actions_name(case: Case, index: int) -> str:
    is_main = index == (0 if case.finding.kind is Verdict.ALIASED else len(case.plays) - 1)
    return "ACTIONS" if is_main else f"EARLIER_{index + 1}" if case.plays[index].actions else "[]"


def _named_actions(case: Case) -> Iterator[tuple[str, Play]]:
    for index, play in enumerate(case.plays):
        if (name := _actions_name(case, index)) != "[]":
            yield name, play
        if play.beside:
            yield f"SIBLING_{index + 1}", play.beside


def _scenario(case: Case, setting: Setting) -> str:
    kind, lines = case.finding.kind, []
    api = api_named(setting.description.api) if setting.description.api else Adapter  # none, if it was never made
    main = case.plays[-1].instance if case.plays else 0
    names: dict[int, str] = {}
    for index, play in enumerate(case.plays):
        if play.instance not in names:
            names[play.instance] = "env" if play.instance == main else f"other_{len(names) + 1}"
            lines.append(f"{names[play.instance]} = make()")
        calls = f"play({names[play.instance]}, {play.seed}, {_actions_name(case, index)})"
        calls = f"with_sibling({calls}, {play.beside.seed}, SIBLING_{index + 1})" if play.beside else calls
        calls = f"with_draws({calls})" if play.draws else calls
        if kind is Verdict.ALIASED:
            lines.append(f"values {'+=' if index else '='} [(result, read(result)) for result in {calls}]")
        elif case.gap is not None and index == len(case.plays) - 1:
            lines.append(f"values = record({calls})")
        elif play.illegal_step is not None:
            lines += ["with contextlib.suppress(Exception):  # one of these moves is illegal", f"    list({calls})"]
        else:
            is_hang = case.failure is not None and case.failure.ending is Ending.TIMEOUT
            lines += [f"for _ in {calls}:", "    restart_timer()" if is_hang else "    pass"]
        if play.closes and setting.closes and index < len(case.plays) - 1:
            lines.append(api.close_line.format(env=names[play.instance]))
    if case.fails_in_next_reset:
        lines.append(api.reset_line.format(env="env"))
    if not case.plays or (case.failure is not None and case.failure.stage == "make"):
        lines += [api.close_line.format(env="env")] * any(play.closes for play in case.plays[-1:]) + ["env = make()"]
    fails_in_close = case.failure is not None and case.failure.stage == "close"
    if fails_in_close or (setting.closes and kind is Verdict.DIVERGED):
        lines.append(api.close_line.format(env="env"))
    return "\n    ".join(["def scenario():", *lines, *(["return values"] if case.gap is not None else [])])


def _main(case: Case, setting: Setting) -> list[str]:
    finding, failure = case.finding, case.failure
    if failure is None and finding.kind is Verdict.DIVERGED:
        first, *others = dict.fromkeys([*case.hash_seeds, *range(1, _PROCESSES + 1)])
        preparation = {Cause.CLOCK: templates.LATER_CLOCK, Cause.ADDRESS_ORDER: templates.OTHER_ADDRESSES}
        return [
            templates.DIVERGED.substitute(first=first, others=others, preparation=preparation.get(finding.cause, ""))
        ]
    if failure is None:
        return [templates.LEAKY.substitute(seed=finding.seed) if finding.kind is Verdict.LEAKY else templates.ALIASED]
    if failure.ending is Ending.TIMEOUT:
        return [templates.HANGS.substitute(seconds=f"{setting.limits.timeout_seconds:g}")]
    if failure.ending is Ending.MEMORY:
        watch = templates.MEMORY_WATCH.substitute(megabytes=setting.limits.memory_mb)
        return [watch, templates.DIES.substitute(preparation=templates.START_MEMORY_WATCH)]
    return [templates.RAISES if is_plain_error(failure) else templates.DIES.substitute(preparation="")]


def is_plain_error(failure: Failure) -> bool:
    """Whether a script shows it just by ending with its traceback."""
    return failure.was_raised and failure.error_type != "SystemExit"

"""Writes a case's reproducer, runs it in the subject's stack, and keeps it only if it shows the fault."""

import os
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from envaudit.audit.cases import Case, Script
from envaudit.audit.in_stack.diagnosis import ScriptJob
from envaudit.audit.reproducers import templates
from envaudit.audit.reproducers.literals import (
    actions_source,
    field_source,
    source_of,
)
from envaudit.audit.reproducers.making import make_source, plain_make
from envaudit.audit.rows import Note, Row, Verdict
from envaudit.core.causes import Cause
from envaudit.core.jobs import Ending, Failure, Limits
from envaudit.core.secrets import variables_for
from envaudit.core.target import Description, module_of_file
from envaudit.core.text import one_line
from envaudit.runs.folder import REPRODUCERS
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.trajectory.decoding import node_of
from envaudit.trajectory.difference import Form, Gap, Leniency
from envaudit.trajectory.play import Play
from envaudit.trajectory.record import FIELDS
from envaudit.worker.apis import LIBRARIES, Adapter, api_named
from envaudit.worker.embedding import STANDARD_MODULES, source_of_code
from envaudit.worker.jobs.probe import Driving
from envaudit.worker.process.other_machine import POSES, keep_files_in

_MARGIN_STEPS = 10
"""Chance may spare the step that differed, so a divergence is given this many more."""
_FEW_ACTIONS = 12
_CALLS_A_TIMEOUT = 10
_NAMED_PACKAGES = (*LIBRARIES, "mujoco", "numpy")
_PROCESSES = 10
_NUMBER = re.compile(r"-?(\d[\d.]*(e[-+]?\d+)?|nan|inf)")
_DRAWS = {
    Cause.GLOBAL_NUMPY_RNG: "np.random.random()",
    Cause.GLOBAL_PYTHON_RNG: "random.random()",
    Cause.GLOBAL_TORCH_RNG: '"torch" in sys.modules and sys.modules["torch"].rand(1)',
}


@dataclass(frozen=True)
class Setting:
    """What all the reproducers of one subject share."""

    runner: PlayRunner[Settings]
    description: Description
    folder: Path
    """The run's."""
    is_local_code: bool
    is_masked: bool
    driving: Driving


def reproducer_of(case: Case, setting: Setting) -> str | None:
    """The source of the simplest script that shows it."""
    for candidate in _candidates(case, setting):
        source = _script_of(candidate, setting)
        if _is_same_fault(case.failure, _said_by(source, candidate.plays, case.hash_seeds[0], setting)):
            return source
    return None


def reproducer_of_note(note: Note, script: Script, setting: Setting) -> str | None:
    plays = (script.play,)
    parts = [*_playing(plays, setting), *_ending(script.end, plays, 0)]
    if script.other_form is not None:
        parts.insert(0, plain_make(script.other_form, "make_other"))
    heading = [f"{setting.runner.subject.target.id} has the note {note.kind}: {note.detail}"]
    source = _assembled(heading, _constants(plays, 0), parts, setting)
    return source if templates.FAULT in _said_by(source, plays, script.hash_seed, setting) else None


def _said_by(source: str, plays: tuple[Play, ...], hash_seed: int, setting: Setting) -> str:
    """The end of its standard error, if it exits with 1."""
    session, subject = setting.runner.session, setting.runner.subject
    # The script holds the environment to the run's limits, and must have the room to say so. It shows no progress.
    timeouts = 2 + sum(1 + play.steps * play.repeats for play in plays) // _CALLS_A_TIMEOUT
    limits = Limits(timeouts * session.options.timeout + 30, 2 * session.options.memory_mb + 256)
    job = ScriptJob(variables_for(subject.target.kwargs))
    facts = session.run(replace(subject, limits=limits), job, hash_seed, source.encode(), "reproducer").facts
    return facts.said if facts.status == 1 else ""


def next_reproducer_path(row: Row) -> str:
    """In the run's folder."""
    number = 1 + sum(bool(finding.reproducer) for finding in row.findings)
    if number == 1 and "-" in row.slug:  # a name without a dash could shadow the module that it imports
        return f"{REPRODUCERS}/{row.slug}.py"
    return f"{REPRODUCERS}/{row.slug}--{number}.py"


def note_reproducer_path(row: Row, note: Note) -> str:
    return f"{REPRODUCERS}/{row.slug}--{note.kind}.py"


def _candidates(case: Case, setting: Setting) -> list[Case]:
    """The simplest first."""
    if not case.plays:
        return [case]
    index = _main_index(case)
    whole = play = case.plays[index]
    if case.finding.kind is Verdict.DIVERGED:
        play = whole.cut((case.finding.step or 0) + _MARGIN_STEPS)
    plays = [play, whole]
    # One action for all is legal only without masks and dying agents; and a hang is waited for only once.
    is_single = setting.description.agents is None and not setting.is_masked
    if play.actions and play.steps > _FEW_ACTIONS and is_single and not _is_hang(case):
        plays.insert(0, replace(play, actions=play.actions[:1] * play.steps))
    before, after = case.plays[:index], case.plays[index + 1 :]
    return [replace(case, plays=(*before, variant, *after)) for variant in dict.fromkeys(plays)]


def _main_index(case: Case) -> int:
    """Of the play that the finding is about."""
    return 0 if case.finding.kind is Verdict.ALIASED else len(case.plays) - 1


def _is_hang(case: Case) -> bool:
    return case.failure is not None and case.failure.ending is Ending.TIMEOUT


def _is_same_fault(failure: Failure | None, said: str) -> bool:
    """A script also exits with 1 when it cannot run at all."""
    if failure is None:
        return templates.FAULT in said
    if failure.ending is Ending.TIMEOUT:
        return "Timeout (" in said
    if _is_plain_error(failure):
        place = failure.place
        return failure.error_type in said and (place is None or f"line {place.line}, in {place.function}" in said)
    return templates.FAULT in said and ("Traceback (most recent" not in said or "MemoryError" in said)


def _script_of(case: Case, setting: Setting) -> str:
    finding, main = case.finding, _main_index(case)
    parts = _playing(case.plays, setting)
    if case.gap is not None:
        parts += _comparing(case, case.gap, setting.runner.leniency)
    if case.script:
        parts += _ending(case.script, case.plays, main)
    else:
        parts += [*_disturbances(case.plays, setting), _scenario(case, setting), _main(case, setting)]
    heading = [f"{setting.runner.subject.target.id} is {finding.kind.value}: {finding.placed}"]
    if finding.cause is not Cause.UNKNOWN:
        heading.append(f"Cause: {' '.join((finding.cause.value, *finding.places, *finding.attributes))}")
    return _assembled(heading, _constants(case.plays, main), parts, setting)


def _playing(plays: tuple[Play, ...], setting: Setting) -> list[str]:
    parts = [api_named(setting.description.api).play_source(setting.description)] if plays else []
    return [*parts, templates.PRIMED] if any(play.is_primed for play in plays) else parts


def _ending(end: str, plays: tuple[Play, ...], main: int) -> list[str]:
    """A check's own, after what it uses."""
    parts = [templates.FAIL] if "fail(" in end else []
    if "play_again(" in end:
        parts.append(templates.PLAY_AGAIN.substitute(calls=_calls(plays, main, main, "env")))
    return [*parts, f"SEED = {plays[main].seed}" if plays and "SEED" in end.replace("HASHSEED", "") else "", end]


def _constants(plays: tuple[Play, ...], main: int) -> list[str]:
    constants = [f"FIELDS = {FIELDS!r}".replace("'", '"')] if plays else []
    for index, play in enumerate(plays):
        if (name := _actions_name(plays, index, main)) != "[]":
            constants.append(f"{name} = {actions_source(play.actions or ())}")
        if play.options is not None:
            constants.append(f"OPTIONS_{index + 1} = {source_of(node_of(play.options))}")
        if play.beside:
            constants.append(f"SIBLING_{index + 1} = {actions_source(play.beside.actions or ())}")
    return constants


def _assembled(heading: list[str], constants: list[str], parts: list[str], setting: Setting) -> str:
    if setting.is_local_code:
        constants = [*_import_path(setting), *constants]
    takes_more = any(re.search(r"\bmake\(\w+=", part) for part in parts)
    make = make_source(setting.runner.subject.target, setting.description.seeding, setting.driving, takes_more)
    body = "\n\n\n".join(filter(None, ["\n".join(constants), make, *(part.strip() for part in parts)]))
    future = "from __future__ import annotations" if ") -> " in body else ""
    imports = "\n".join(f"import {name}" for name in STANDARD_MODULES if re.search(rf"(?<![\w.]){name}[.,]", body))
    numpy = "import numpy as np" if re.search(r"\bnp\.", body) else ""
    return "\n\n".join(filter(None, [_heading(heading, setting), future, imports, numpy, body])) + "\n"


def _import_path(setting: Setting) -> list[str]:
    """The lines that put the user's folders before and after the installed packages, from the script's own."""
    session, subject = setting.runner.session, setting.runner.subject
    first, last = session.workspace.import_order(subject.stack.spec)
    if (file := session.files.named.get(subject.target.id)) is not None:
        own = Path(module_of_file(str(file))[0])
        first, last = ([*first, own], last) if subject.stack.spec.interpreter else (first, [own, *last])
    start = os.path.realpath(setting.folder / REPRODUCERS)

    def listed(folders: list[Path]) -> str:
        relative = dict.fromkeys(os.path.relpath(folder.resolve(), start) for folder in folders)
        return "".join(f", HERE + {'/' + folder!r}" for folder in relative)

    return [
        "HERE = os.path.dirname(os.path.abspath(__file__))",
        'CHOSEN = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))',
        f"sys.path[:] = [*CHOSEN{listed(first)}, *sys.path{listed(last)}, os.getcwd()]\n",
    ]


def _heading(lines: list[str], setting: Setting) -> str:
    subject = setting.runner.subject
    versions = setting.runner.session.packages[subject.stack]
    names = dict.fromkeys((setting.description.package, *_NAMED_PACKAGES, "python"))
    packages = ", ".join(f"{name} {versions[name]}" for name in names if name in versions)
    lines = [*lines, f"Found by envaudit with {packages}."]
    if variables := variables_for(subject.target.kwargs):
        lines.append(f"It takes its secrets from the variables {', '.join(variables)}.")
    comments = [f"# {piece}" for line in lines for piece in textwrap.wrap(one_line(line, 1000), 116)]
    return "\n".join(['"""Exits with 1 while the fault is there, and with 0 once it is fixed."""', "", *comments])


def _comparing(case: Case, gap: Gap, leniency: Leniency) -> list[str]:
    # A whole array is compared, as chance may hit another element next time; unless some of it is to be ignored.
    field, is_whole = field_source(gap.array if gap.array and not leniency.ignored else gap.field)
    plain = 'value.tolist() if hasattr(value, "tolist") else value'
    readings = {Form.MEMBERS: "sorted(map(repr, value))", Form.PRESENCE: '"present"', Form.COURSE: '"present"'}
    value = readings.get(gap.form if is_whole else Form.VALUE, f"repr({plain})")
    differs = "ours != theirs"
    is_aliased = case.finding.kind is Verdict.ALIASED and not case.script
    if leniency.tolerance and not is_aliased and _NUMBER.fullmatch(gap.left) and _NUMBER.fullmatch(gap.right):
        value, differs = plain, templates.BEYOND_TOLERANCE.substitute(tolerance=leniency.tolerance)
    parts = [templates.READ.substitute(field=field, value=value), templates.COMPARE.substitute(differs=differs)]
    return parts if is_aliased else [*parts, templates.RECORD]


def _disturbances(plays: tuple[Play, ...], setting: Setting) -> Iterator[str]:
    if generators := dict.fromkeys(generator for play in plays for generator in play.draws):
        yield templates.WITH_DRAWS.substitute(draws=", ".join(_DRAWS[generator] for generator in generators))
    if siblings := [play.beside for play in plays if play.beside]:
        close = api_named(setting.description.api).close_line.format(env="other")
        yield templates.WITH_SIBLING.substitute(closing=f"\n        {close}" if siblings[0].closes else "")


def _actions_name(plays: tuple[Play, ...], index: int, main: int) -> str:
    if index == main:
        return "ACTIONS"
    return f"EARLIER_{index + 1}" if plays[index].actions else "[]"


def _calls(plays: tuple[Play, ...], index: int, main: int, env: str) -> str:
    """The expression that yields what one of the plays returns."""
    play = plays[index]
    env = f"after_reset({env}, {play.seed})" if play.is_primed else env
    options = "" if play.options is None else f", options=copy.deepcopy(OPTIONS_{index + 1})"
    return f"play({env}, {play.seed}, {_actions_name(plays, index, main)}{options})"


def _scenario(case: Case, setting: Setting) -> str:
    kind, lines = case.finding.kind, []
    api = api_named(setting.description.api) if setting.description.api else Adapter  # none, if it was never made
    main = case.plays[-1].instance if case.plays else 0
    names: dict[int, str] = {}
    for index, play in enumerate(case.plays):
        if play.instance not in names:
            names[play.instance] = "env" if play.instance == main else f"other_{len(names) + 1}"
            lines.append(f"{names[play.instance]} = make()")
        calls = _calls(case.plays, index, _main_index(case), names[play.instance])
        if play.repeats > 1:
            calls = f"itertools.chain.from_iterable({calls} for _ in range({play.repeats}))"
        calls = f"with_sibling({calls}, {play.beside.seed}, SIBLING_{index + 1})" if play.beside else calls
        calls = f"with_draws({calls})" if play.draws else calls
        if kind is Verdict.ALIASED:
            lines.append(f"values {'+=' if index else '='} [(result, read(result)) for result in {calls}]")
        elif case.gap is not None and index == len(case.plays) - 1:
            lines.append(f"values = record({calls})")
        elif play.illegal_step is not None:
            lines += ["with contextlib.suppress(Exception):  # one of these moves is illegal", f"    list({calls})"]
        else:
            lines += [f"for _ in {calls}:", "    restart_timer()" if _is_hang(case) else "    pass"]
        if play.closes and setting.runner.subject.closes and index < len(case.plays) - 1:
            lines.append(api.close_line.format(env=names[play.instance]))
    if case.fails_in_next_reset:
        lines.append(api.reset_line.format(env="env"))
    if not case.plays or (case.failure is not None and case.failure.stage == "make"):
        if case.plays and case.plays[-1].closes:
            lines.append(api.close_line.format(env="env"))
        lines.append("env = make()")
    fails_in_close = case.failure is not None and case.failure.stage == "close"
    if fails_in_close or (setting.runner.subject.closes and kind is Verdict.DIVERGED):
        lines.append(api.close_line.format(env="env"))
    return "\n    ".join(["def scenario():", *lines, *(["return values"] if case.gap is not None else [])])


def _main(case: Case, setting: Setting) -> str:
    finding, failure, limits = case.finding, case.failure, setting.runner.session.options.limits
    if finding.cause in POSES:
        pose = POSES[finding.cause]
        preparation = f'if name == "2.json":\n        {pose.__name__}()'
        return source_of_code(pose) + templates.ON_TWO_MACHINES.substitute(
            hash_seed=case.hash_seeds[0], preparation=preparation
        )
    if finding.cause is Cause.FILES and (files := case.kept_files) is not None:
        preparation = f"keep_files_in(folder, {list(files.paths)!r}, starts_empty={files.starts_empty})"
        return source_of_code(keep_files_in) + templates.ON_TWO_MACHINES.substitute(
            hash_seed=case.hash_seeds[0], preparation=preparation
        )
    if failure is None and finding.kind is Verdict.DIVERGED:
        first, *others = dict.fromkeys([*case.hash_seeds, *range(1, _PROCESSES + 1)])
        preparations = {Cause.CLOCK: templates.LATER_CLOCK, Cause.ADDRESS_ORDER: templates.OTHER_ADDRESSES}
        return templates.DIVERGED.substitute(
            first=first, others=others, preparation=preparations.get(finding.cause, "")
        )
    if failure is None and finding.kind is Verdict.LEAKY:
        main = _main_index(case)
        return templates.LEAKY.substitute(plain=_calls(case.plays, main, main, "make()"))
    if failure is None:
        return templates.ALIASED
    if failure.ending is Ending.TIMEOUT:
        return templates.HANGS.substitute(seconds=f"{limits.timeout_seconds:g}")
    if failure.ending is Ending.MEMORY:
        watch = templates.MEMORY_WATCH.substitute(megabytes=limits.memory_mb)
        return f"{watch}\n{templates.DIES.substitute(preparation=templates.START_MEMORY_WATCH)}"
    return templates.RAISES if _is_plain_error(failure) else templates.DIES.substitute(preparation="")


def _is_plain_error(failure: Failure) -> bool:
    """Whether a script shows it just by ending with its traceback."""
    return failure.was_raised and failure.error_type != "SystemExit"

"""Decides which stacks to open, which of their targets to take, and what the parents of each import ahead."""

import difflib
import fnmatch
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from envaudit.core.errors import StackError, UsageError
from envaudit.core.jobs import Reply
from envaudit.core.target import Target, factory_file
from envaudit.core.text import clean, slug, suggestion
from envaudit.core.threads import together
from envaudit.runs.session import Session, Subject, facts_about
from envaudit.runs.settings import Settings
from envaudit.runs.userfiles import path_in
from envaudit.stacks.git import web_address
from envaudit.stacks.installer import name_of
from envaudit.stacks.project import Project, project_modules
from envaudit.stacks.project_locks import lock_notes
from envaudit.stacks.runtime import Stack
from envaudit.stacks.spec import DEFAULT_FAMILIES, Family, StackSpec, own_interpreter, parse_stack, shipped_families
from envaudit.worker.apis import APIS, likely_api
from envaudit.worker.jobs.listing import Listed, ListJob
from envaudit.worker.jobs.vet import VetJob

_notes: WeakKeyDictionary[Stack, list[str]] = WeakKeyDictionary()
"""A stack may be listed several times, and its notes are said once."""
_Group = tuple[Stack, str | None]
NONE_REGISTERED = "the stack registers no environment of its own; name a target, or register one with --import MODULE"


@dataclass(frozen=True, kw_only=True)
class Listing(Listed):
    stack: Stack
    notes: Sequence[str] = ()
    """Where the stack is not what a lock of its project says."""

    def describe(self) -> dict[str, Any]:
        stack = self.stack
        about: dict[str, Any] = {"name": stack.spec.name}
        if revision := stack.spec.revision:
            date, _, subject = revision.show("%cs %s").partition(" ")
            about.update(commit=revision.commit, date=date, subject=subject)
            if address := web_address(revision.repository):
                about["repository"] = address
        about.update(runtime=stack.runtime, image_id=stack.image_id, python=self.python, packages=self.packages)
        if self.notes:
            about["notes"] = list(self.notes)
        return about


def list_targets(session: Session[Settings], stack: Stack, targets: Sequence[str], tolerant: bool = False) -> Listing:
    """With `tolerant`, a module of the user's that cannot be imported is one of the problems, and no error."""
    own = project_modules(Project(stack.spec.project)) if stack.spec.project else ()
    facts = facts_about(stack, session.call(_ask, stack, list(targets), tolerant, own))
    session.packages[stack] = {**facts.packages, "python": facts.python}
    if stack not in _notes:
        spec = stack.spec
        _notes[stack] = lock_notes(Project(spec.project), spec.extras) if spec.project else []
        for note in _notes[stack]:
            session.say(f"Note on {spec.name}: {note}")
    return Listing(**vars(facts), stack=stack, notes=_notes[stack])


def _ask(
    session: Session[Settings], stack: Stack, targets: list[str], tolerant: bool, own: tuple[str, ...]
) -> Reply[Listed]:
    files = {name: path_in(stack, path) for name, path in session.files.named.items()}
    job = ListJob(tuple(targets), files, session.options.imports, is_tolerant=tolerant, of_project=own)
    required = tuple(name_of(text).replace("-", "_") for text in stack.spec.requirements)
    job = replace(job, required=required, seed_with=session.options.seed_with or "", actions=session.options.actions)
    if family := stack.spec.family:
        job = replace(job, modules=family.modules, groups=family.groups)
    return session.look_up(stack, job)


@dataclass
class Plan:
    listings: list[Listing] = field(default_factory=list)
    subjects: list[Subject] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Stacks that could not be built or listed. The others are audited, and the run does not pass."""

    def describe_stacks(self) -> list[dict[str, Any]]:
        used = {subject.stack for subject in self.subjects}
        return [listing.describe() for listing in self.listings if listing.stack in used]


def list_stacks(session: Session[Settings], targets: list[str]) -> Plan:
    """A plan with the listings of the stacks that the settings ask for, and no subjects yet."""
    options, plan = session.options, Plan()
    if options.stack or options.venvs:
        specs = prepared_families(Path(options.venvs)) if options.venvs else map(parse_stack, options.stack)
        _add_listings(session, plan, list(dict.fromkeys(specs)), targets)
    elif targets or options.imports:
        _add_listings(session, plan, [own_interpreter()], targets)
        _add_families_of_missing(session, plan, targets)
    else:
        _add_listings(session, plan, [parse_stack(name) for name in DEFAULT_FAMILIES], targets)
    return plan


def prepared_families(folder: Path) -> list[StackSpec]:
    """The families that have a virtual environment of their name in the folder."""
    families = shipped_families()
    pythons = {name: folder.absolute() / name / "bin" / "python" for name in families}
    specs = [StackSpec(name, python, families[name]) for name, python in pythons.items() if python.exists()]
    if not specs:
        raise UsageError(f"--venvs {folder} holds no family; expected, for example, {folder / 'core/bin/python'}")
    return specs


def require_found(plan: Plan, targets: list[str], imports: Sequence[str] = ()) -> None:
    if missing := _missing(plan, targets):
        raise UsageError("\n".join([*(_not_found(plan, target, imports) for target in missing), *plan.problems]))


def make_plan(session: Session[Settings]) -> Plan:
    options, targets = session.options, list(dict.fromkeys(session.options.targets))
    plan = list_stacks(session, targets)
    require_found(plan, targets, options.imports)
    taken: Counter[str] = Counter()
    for listing in plan.listings:
        for target in selected(session, listing)[: options.limit or None]:
            for kwargs in options.kwargs or ({},):
                name = slug(target.id)
                name = f"{name}-{slug(listing.stack.spec.name)}" if taken[name] else name
                taken[name] += 1
                name = f"{name}-{taken[name]}" if taken[name] > 1 else name
                plan.subjects.append(Subject(listing.stack, replace(target, kwargs=kwargs), name))
    if not plan.subjects:
        raise UsageError(NONE_REGISTERED)
    return plan


def one_subject(session: Session[Settings]) -> tuple[Subject, Listing]:
    plan = make_plan(session)
    if len(plan.subjects) != 1:
        raise UsageError(f"{session.options.targets[0]} matches {len(plan.subjects)} environments; name one")
    (subject,) = warmed(session, plan.subjects)
    return subject, next(listing for listing in plan.listings if listing.stack is subject.stack)


def _add_listings(session: Session[Settings], plan: Plan, specs: list[StackSpec], targets: list[str]) -> None:
    results = together([partial(_list, session, spec, targets) for spec in specs])
    plan.listings += [result for result in results if isinstance(result, Listing)]
    errors = [result for result in results if isinstance(result, StackError)]
    if errors and not plan.listings:
        raise StackError("\n".join(map(str, errors)))
    plan.problems += [clean(error, 2000) for error in errors]
    for problem in (*errors, *(problem for listing in plan.listings for problem in listing.problems if not targets)):
        session.say(f"Left out: {problem}")


def _list(session: Session[Settings], spec: StackSpec, targets: list[str]) -> Listing | StackError:
    try:
        return list_targets(session, session.open(spec), targets)
    except StackError as error:
        return error


def _missing(plan: Plan, targets: list[str]) -> list[str]:
    return [target for target in targets if not any(listing.found.get(target) for listing in plan.listings)]


def _add_families_of_missing(session: Session[Settings], plan: Plan, targets: list[str]) -> None:
    families = shipped_families().values()
    wanted: dict[Family, list[str]] = {}
    for target in _missing(plan, targets):
        libraries = _libraries_in(session.options.imports)
        owners = [family for family in families if _has(family, target) and set(family.modules) >= libraries]
        if not owners:
            return  # the mistake is reported before anything is installed
        wanted.setdefault(owners[0], []).append(target)
    for family, names in wanted.items():
        session.say(f"This interpreter does not have {', '.join(names)}; using the family {family.name}")
        _add_listings(session, plan, [parse_stack(family.name)], names)


def _has(family: Family, target: str) -> bool:
    if factory_file(target) is None and target.partition(":")[0].partition(".")[0] in family.modules:
        return True
    return any(fnmatch.fnmatchcase(known, target) for known in family.known_ids())


def other_family(subject: Subject) -> str | None:
    """One that lists the target, and is there for what the default families lack."""
    own, families = subject.stack.spec.family, shipped_families().values()
    others = (family for family in families if family.name not in DEFAULT_FAMILIES and family != own)
    return next((family.name for family in others if subject.target.id in family.known_ids()), None)


def _not_found(plan: Plan, target: str, imports: Sequence[str]) -> str:
    """Where the user has named a library, by an import or a namespace, no hint points at another."""
    known = [name for listing in plan.listings for name in listing.known]
    families = [family for family in shipped_families().values() if set(family.modules) >= _libraries_in(imports)]
    owners = [family.name for family in families if _has(family, target)]
    where = ", ".join(listing.stack.spec.name for listing in plan.listings)
    if owners and owners[0] not in where.split(", "):
        hint = f" The family {owners[0]} has it: --stack {owners[0]}"
    elif ":" in target:
        hint = " Is its module installed there, or in the current folder or a --path?"
    else:
        known += [name for family in families for name in family.known_ids()]
        if namespace := target.rpartition("/")[0]:
            spaces = {name.rpartition("/")[0].lower() for name in known} - {""}
            meant = difflib.get_close_matches(namespace.lower(), spaces, 1, 0.75)
            known = [name for name in known if name.rpartition("/")[0].lower() in meant]
        hint = suggestion(target, known)
    problems = "".join(f"\n{problem}" for listing in plan.listings for problem in listing.problems)
    hint = hint or " If a module registers it, name that with --import."
    return f"no environment matches {target} in {'this interpreter' if where == 'python' else where}.{hint}{problems}"


def _libraries_in(imports: Sequence[str]) -> set[str]:
    return {name.partition(".")[0] for name in imports} & {api.library for api in APIS if api.has_own_namespace}


def selected(session: Session[Settings], listing: Listing) -> list[Target]:
    if session.options.targets:
        return list({target.id: target for matches in listing.found.values() for target in matches}.values())
    if session.options.suite != "standard":
        return listing.everything
    family = listing.stack.spec.family
    if family is None or not family.standard:
        raise UsageError(f"{listing.stack.spec.name} has no standard suite; only a family can define one")
    if absent := set(family.standard) - {target.id for target in listing.everything}:
        session.say(f"Left out: {', '.join(sorted(absent))}, which {family.name} does not list")
    return [target for target in listing.everything if target.id in family.standard]


def warmed(session: Session[Settings], subjects: list[Subject]) -> list[Subject]:
    """Targets share parents only within one top-level package, so one package's imports never reach another's."""
    groups: dict[_Group, dict[str, None]] = {}
    for subject in subjects:
        target = subject.target
        own = [] if target.folder else [*target.imports, target.module]
        groups.setdefault(_group(subject), {}).update(dict.fromkeys([*likely_api(target).warm_imports, *own]))
    vetted = together([partial(session.call, _vetted, group[0], list(modules)) for group, modules in groups.items()])
    preloads = dict(zip(groups, vetted, strict=True))
    return [replace(subject, preload=preloads[_group(subject)]) for subject in subjects]


def cold(subject: Subject) -> Subject:
    """For a phase that must see the environment's own import."""
    shared = ("numpy", *(adapter.library for adapter in APIS if adapter.library in adapter.warm_imports))
    shared += tuple(name for adapter in APIS if adapter.is_compiled for name in adapter.warm_imports)
    return replace(subject, preload=tuple(name for name in subject.preload if name in shared))


def _group(subject: Subject) -> _Group:
    """A factory in a file is never preloaded, so all of them can share parents."""
    return subject.stack, None if subject.target.folder else subject.target.package


def _vetted(session: Session[Settings], stack: Stack, modules: list[str]) -> tuple[str, ...]:
    while modules:
        reply = session.look_up(stack, VetJob(tuple(modules)))
        if reply.facts.failed is not None:
            return ("numpy", *(name for name in modules if name not in reply.facts.failed))
        unfit = reply.facts.importing
        if unfit is None:
            break
        # A hang costs a whole timeout, and the cause is often in a package that the later modules import too.
        if reply.failure:
            modules = modules[: modules.index(unfit)]
        modules = [name for name in modules if not f"{name}.".startswith(f"{unfit}.")]
    return ("numpy",)

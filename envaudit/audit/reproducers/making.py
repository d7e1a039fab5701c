"""The part of a reproducer that makes the environment, and seeds it as the audit did."""

from dataclasses import replace
from string import Template

from envaudit.audit.reproducers.literals import argument_source, is_name, named_source
from envaudit.core.seeding import checked_seeding, merged, remakes
from envaudit.core.target import FACTORY, Target
from envaudit.worker.apis import api_named
from envaudit.worker.embedding import source_of_code
from envaudit.worker.jobs.probe import Driving

_SEEDED = Template("""
class Seeded:
    \"\"\"The environment, with its own way to take a seed before each seeded reset.\"\"\"

    def __init__(self, **more):
        self.more, self.current = more, $first

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.current, name)

    def reset(self, seed=None, **options):
        if seed is not None:
            $seeding
        return self.current.reset(seed=seed, **options)


make = Seeded
""")
_REMAKING = Template("""with contextlib.suppress(Exception):
                self.current.close()
            self.current = $made""")


def make_source(target: Target, seeding: str, driving: Driving, takes_more: bool) -> str:
    """It defines `make()`, which with `takes_more` passes further arguments on."""
    imports = tuple(name for name in target.imports if name != driving.api_module)
    target = replace(target, imports=imports, kwargs={**target.kwargs, **driving.arguments})
    if not (seeding or driving.driver):
        return plain_make(target, takes_more=takes_more)

    def driven(call: str) -> str:
        return f"{driving.driver}({call})" if driving.driver else call

    parts = [plain_make(target, "create", True, remakes(seeding)), driving.source]
    if not seeding:
        parts.append(f"def make(**more):\n    return {driven('create(**more)')}")
        return "\n\n\n".join(part.strip() for part in parts)
    call = checked_seeding(seeding)  # it came from a worker
    if remakes(seeding):
        parts.insert(0, source_of_code(merged))
        made = driven(f"create(**merged(self.more, dict{call.removeprefix('make')}))")
        lines = f"SEED = seed\n            {_REMAKING.substitute(made=made)}"
    else:
        lines = f"env, SEED = self.current{'.env' if driving.driver else ''}, seed\n            {call}"
    parts.append(_SEEDED.substitute(first=driven("create(**more)"), seeding=lines))
    return "\n\n\n".join(part.strip() for part in parts if part)


def plain_make(target: Target, function: str = "make", takes_more: bool = False, merges: bool = False) -> str:
    """With `merges`, further arguments may replace the user's, or add keys to them."""
    arguments = []
    for name, value in target.kwargs.items():
        if takes_more and (name, value) == ("render_mode", None):
            continue
        is_keyword = is_name(name) and "." not in name
        arguments.append(f"{name}={argument_source(value)}" if is_keyword else f"**{argument_source({name: value})}")
    if merges:
        arguments = [f"**merged(dict({', '.join(arguments)}), more)"]
    elif takes_more:
        arguments.append("**more")
    if target.maker == FACTORY:
        library, is_plain = target.module, is_name(f"{target.module}.{target.name}")
        maker = f"{library}.{target.name}" if is_plain else named_source(library, target.name)
    else:
        call = api_named(target.maker).make_call(target)
        library, maker = call.module, f"{call.module}.{call.function}"
        keywords = [f"{name}={value!r}" for name, value in call.keywords.items()]
        arguments = [*map(repr, call.arguments), *keywords, *arguments]
    modules = dict.fromkeys([*target.imports, library])
    lines = [f"import {name}" if is_name(name) else named_source(name, "") for name in modules]
    if target.registered_by:
        module, _, name = target.registered_by.partition(":")
        lines.append(f"{named_source(module, name)}()")
    body = "".join(f"    {line}\n" for line in lines)
    return f"def {function}({'**more' if takes_more else ''}):\n{body}\n    return {maker}({', '.join(arguments)})"

"""The conditions that are plain values: options, versions and the machine."""

from collections.abc import Iterable, Mapping
from typing import Any

from envaudit.runs.settings import Settings
from envaudit.stacks.cache import content_key
from envaudit.stacks.spec import StackSpec
from envaudit.stacks.wheels import source_files

_COMPILED = (".c", ".cc", ".cpp", ".cu", ".cxx", ".h", ".hpp", ".pxd", ".pyx", ".rs")


def stack_terms(stacks: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """What described stacks are made of, by names that a message can use."""
    terms = {}
    for stack in stacks:
        facts = {"runtime": stack["runtime"], "Python": stack["python"], "commit": stack.get("commit")}
        terms.update({f"{name} in {stack['name']}": value for name, value in {**facts, **stack["packages"]}.items()})
    return terms


def shard_digest(options: Settings, specs: Iterable[StackSpec]) -> str:
    """Of how code is run, and of the sources that each machine compiles in its own way."""
    limits = repr([options.imports, float(options.budget), float(options.timeout), options.memory_mb])
    return content_key(limits, *(project_digest(spec, _COMPILED) for spec in specs))


def project_digest(spec: StackSpec, suffixes: tuple[str, ...]) -> str:
    files = [spec.project / name for name in source_files(spec.project)] if spec.project else []
    return content_key(*(file.read_bytes() for file in files if file.suffix in suffixes))

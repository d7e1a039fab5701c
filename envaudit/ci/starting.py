"""Carries out `init`: chooses a project's environments, and writes its config and its workflows."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import jinja2

from envaudit.ci.source import bundled_wheel, installed_address
from envaudit.core.errors import UsageError
from envaudit.core.files import editing, write_atomically
from envaudit.core.secrets import without_credentials
from envaudit.core.target import Target
from envaudit.core.text import counted
from envaudit.core.threads import side_by_side
from envaudit.runs.declaring import option
from envaudit.runs.plan import NONE_REGISTERED, Plan, list_targets, require_found, warmed
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.stacks.git import find_revision
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import parse_stack
from envaudit.worker.jobs.probe import ProbeJob

CONFIG = "envaudit.toml"
WORKFLOWS = ("envaudit-gate.yml", "envaudit-history.yml")
MOST_CHOSEN = 8
"""Of a project's environments, where the user names none. More would make the gate too slow to be kept."""
T = TypeVar("T")


@dataclass(frozen=True)
class InitOptions(Settings):
    source: str | None = option(
        None, "URL", "Where the workflows get envaudit. Default: the git URL that it came from, or else a copy."
    )


def start(options: InitOptions, extras: str, has_config: bool, say: Say) -> list[Path]:
    """Returns the files that it wrote. They become the user's, so none is ever replaced."""
    head = find_revision("HEAD", Path.cwd())
    github = Path(os.path.relpath(head.repository / ".github"))
    source = options.source or installed_address()
    if source and (without_credentials(source) != source or "${{" in source or not source.isprintable()):
        raise UsageError("--source is written into the workflows, so it must be a plain address without a login")
    files: dict[Path, bytes] = {}
    if not source:
        name, content = bundled_wheel()
        files[github / "envaudit" / name], source = content, f".github/envaudit/{name}"
    elif source.startswith(("https://", "ssh://")) and not source.endswith((".whl", ".tar.gz", ".zip")):
        source = f"git+{source}"
    for name in WORKFLOWS:
        files[github / "workflows" / name] = workflow(name, source, head.prefix).encode()
    _require_free(files)
    targets, remark = _chosen(options, extras, say)
    if not has_config:
        files[Path(CONFIG)] = _config(options, targets, extras, remark).encode()
    with editing(Path(CONFIG)):
        _require_free(files)
        written = [path for path in files if not path.exists()]
        for path in written:
            write_atomically(path, files[path])
    return written


def workflow(name: str, source: str, folder: str) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "workflows"),
        variable_start_string="<%",
        variable_end_string="%>",
        block_start_string="<#",
        block_end_string="#>",
        trim_blocks=True,
        keep_trailing_newline=True,
        finalize=partial(json.dumps, ensure_ascii=False),  # which YAML reads as a text
    )
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return templates.get_template(name).render(source=source, folder=folder, python=python)


def _require_free(files: dict[Path, bytes]) -> None:
    for path, content in files.items():
        if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content):
            raise UsageError(f"{path} is there already, and is left alone; remove it to get a new one")


def _chosen(options: InitOptions, extras: str, say: Say) -> tuple[list[Target], str]:
    """As the workflows will see them: in the last commit. Also says how they were chosen."""
    with Session(options, say) as session:
        listing = list_targets(session, session.open(parse_stack(f"git:HEAD{extras}")), options.targets)
        if options.targets:
            require_found(Plan([listing]), list(options.targets))
            return [target for found in listing.found.values() for target in found], ""
        if not listing.everything:
            raise UsageError(f"{NONE_REGISTERED}, as in `envaudit init my_pkg:make_env`")
        # The first of each module, so that as much of the code as can be is covered.
        firsts = list({target.module: target for target in reversed(listing.everything)}.values())[::-1]
        varied = (
            firsts if len(firsts) >= MOST_CHOSEN else list({t.id: t for t in (*firsts, *listing.everything)}.values())
        )
        subjects = warmed(session, [Subject(listing.stack, target) for target in _spread(varied, 3 * MOST_CHOSEN)])
        replies = side_by_side([partial(session.run, subject, ProbeJob(), 1) for subject in subjects])
    working = [subject.target for subject, reply in zip(subjects, replies, strict=True) if not reply.failure]
    if not working:
        failure = next(reply.failure.message for reply in replies if reply.failure)
        raise UsageError(f"none of the project's environments can be made; does it need --extras? {failure}")
    targets = _spread(working, MOST_CHOSEN)
    if len(targets) == len(listing.everything):
        return targets, ""
    remark = f"These are {len(targets)} of the project's {counted(len(listing.everything), 'environment')}"
    say(f"{remark}: {', '.join(target.id for target in targets)}")
    return targets, f"# {remark}. `envaudit list --stack git:HEAD '*'` lists more, and globs work.\n"


def _spread(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[number * len(items) // count] for number in range(count)]


def _config(options: InitOptions, targets: Sequence[Target], extras: str, remark: str) -> str:
    """JSON writes texts and lists as TOML does."""
    registrars = [name for target in targets for name in target.imports if name.partition(".")[0] == target.package]
    lists = {
        "targets": options.targets or [target.id for target in targets],
        "imports": list(dict.fromkeys([*options.imports, *registrars])),
        "path": options.path,
    }
    text = f"# What the gate and the nightly history look at. You can add a target at any time.\n{remark}"
    for key, values in lists.items():
        if values:
            text += (
                f"{key} = [\n" + "".join(f"    {json.dumps(value, ensure_ascii=False)},\n" for value in values) + "]\n"
            )
    return text + (f"\n[history]\nextras = {json.dumps(extras.strip('[]').split(','))}\n" if extras else "")

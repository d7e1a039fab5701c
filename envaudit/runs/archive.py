"""Keeps answers for later runs. An answer is found again only if all that it can depend on is the same."""

import json
import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from envaudit.core import frames
from envaudit.core.accesses import Use
from envaudit.core.errors import StoreError
from envaudit.core.files import write_atomically
from envaudit.core.jobs import Ending, Failure, Reply
from envaudit.core.text import now, texts_in
from envaudit.runs.conditions.inputs import Input, Inputs, Kind
from envaudit.runs.conditions.tracker import Tracker
from envaudit.runs.machine import describe_machine
from envaudit.runs.settings import Settings
from envaudit.stacks.cache import cache_folder, code_digest, content_key, remove_stale
from envaudit.stacks.runtime import Stack, Workspace

_TERMS = ("imports", "policy", "ignore", "tolerance", "budget", "timeout", "memory_mb")
_OF_THE_CALLER = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|STY|INVOCATION_ID|JOURNAL_STREAM|M(AKE)?FLAGS|MAKE(LEVEL|_TERM...)"
    r"|TERM(INFO|_PROGRAM.*|_SESSION_ID)?|TMUX(_PANE)?|(SSH|GPG|DBUS|XDG_SESSION|VSCODE|PYTEST|ENVAUDIT)_.*"
)
"""The variables that shells, terminals and make change from one call to the next."""
_OF_SERVICES = {
    "GITHUB_ACTIONS": ("GITHUB_", "RUNNER_", "ACTIONS_"),
    "GITLAB_CI": ("CI_",),
    "RAY_RAYLET_PID": ("RAY_", "_RAY_"),
}
"""Where the first is set, its service changes the variables that start like these."""
_OF_CHANCE = (Ending.DIED, Ending.MEMORY, Ending.TIMEOUT, Ending.INTERNAL)


@dataclass(frozen=True)
class Answer:
    facts: object
    """As JSON data."""
    files: dict[str, bytes] = field(default_factory=dict)
    reused: str | None = None
    """When it was found, if that was in an earlier run."""
    inputs: Inputs = field(default_factory=Inputs)


def is_lasting(reply: Reply[object]) -> bool:
    """The state of the machine had no part in it."""
    return reply.worker_lost is None and not (reply.failure is not None and _may_pass(reply.failure))


def _may_pass(failure: Failure) -> bool:
    """What cannot be made may lack a download or a display, which the user is about to supply."""
    is_of_setting_up = failure.stage in ("import", "make") and failure.ending is Ending.RAISED
    return failure.ending in _OF_CHANCE or is_of_setting_up or failure.is_of_system


class Archive:
    def __init__(self, options: Settings, tracker: Tracker, workspace: Workspace) -> None:
        self._options, self._tracker = options, tracker
        self._here = tracker.original(workspace.folder)
        self._paths = [os.path.relpath(path, workspace.folder) for path in workspace.paths]
        self._folders: dict[tuple[Stack, ...], Path] = {}

    def place(self, stacks: Sequence[Stack], question: object, kwargs: object = ()) -> Path | None:
        """None where the answer may depend on what can be edited: an interpreter, or a file among the `kwargs`."""
        folders = [stack.workspace.folder for stack in stacks]
        if any(stack.identity is None for stack in stacks) or any(_is_file(text, folders) for text in texts_in(kwargs)):
            return None
        if tuple(stacks) not in self._folders:
            self._folders[tuple(stacks)] = self._folder(stacks)
        terms = [getattr(self._options, name) for name in _TERMS]
        return self._folders[tuple(stacks)] / content_key(json.dumps([terms, self._paths, question]))

    def _folder(self, stacks: Sequence[Stack]) -> Path:
        conditions = json.dumps([code_digest(), describe_machine(), list(map(_conditions, stacks))])
        folder = cache_folder() / "answers" / content_key(conditions)
        with suppress(OSError):
            os.utime(folder) if folder.exists() else remove_stale(folder.parent)
        return folder

    def recall(self, place: Path | None) -> Answer | None:
        if place is None or self._options.is_fresh:
            return None
        try:
            head, *contents = (payload for _, payload in frames.unpack(zlib.decompress(place.read_bytes())))
            facts, names, found, folder, states, unseen = json.loads(head)
            there = Inputs({Input(Kind(kind), Path(path)): state for kind, path, state in states})
            files = dict(zip(names, contents, strict=True))
        except (OSError, ValueError, zlib.error):
            return None
        # Nothing tells whether a path was relative, so from another folder it must hold in both readings.
        inputs = replace(there.moved(Path(folder), self._here), unseen=set(map(Use, unseen)))
        if self._tracker.changed(Inputs({**there.states, **inputs.states})):
            return None
        return Answer(facts, files, found, inputs)

    def keep(self, place: Path | None, answer: Answer | None) -> None:
        """None forgets the earlier answer, which a new attempt has overtaken. A cache that fails costs only time."""
        with suppress(StoreError, OSError):
            if place is not None and answer is not None and _can_be_checked(answer.inputs):
                states = [(kind, str(path), state) for (kind, path), state in answer.inputs.states.items()]
                about = [list(answer.files), now(), str(self._here), states, sorted(answer.inputs.unseen)]
                head = frames.pack_json([answer.facts, *about])
                bodies = (frames.pack(frames.BODY, content) for content in answer.files.values())
                write_atomically(place, zlib.compress(b"".join([head, *bodies]), 1))
            elif place is not None:
                place.unlink(missing_ok=True)


def _can_be_checked(inputs: Inputs) -> bool:
    """Whoever works on their own code expects it to be run, and its reproducers hold the place of their run."""
    return not (inputs.has_own_code or inputs.rewritten)


def _conditions(stack: Stack) -> list[object]:
    """A package's metadata in the user's folders may register environments."""
    folders = [*stack.workspace.paths, stack.workspace.folder]
    packages = [sorted(path.name for path in folder.glob("*-info")) for folder in folders]
    passing = tuple(start for mark, starts in _OF_SERVICES.items() if mark in os.environ for start in starts)
    inherited = {} if stack.runtime == "docker" else os.environ
    names = [name for name in inherited if not (_OF_THE_CALLER.fullmatch(name) or name.startswith(passing))]
    return [stack.identity, packages, sorted((name, inherited[name]) for name in names)]


def _is_file(text: str, folders: Sequence[Path]) -> bool:
    """Or the start of one's name, as an environment may add the suffix."""
    with suppress(OSError):
        return os.sep in text or any(
            name == text or name.startswith(f"{text}.") for folder in folders for name in os.listdir(folder)
        )
    return True

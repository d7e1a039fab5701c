"""Reuses the answers of earlier runs. An answer is found again only if all that it can depend on is the same."""

import json
import os
import re
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envaudit.core import frames
from envaudit.core.accesses import Use
from envaudit.core.codec import from_json, to_json
from envaudit.core.errors import StoreError
from envaudit.core.files import write_atomically
from envaudit.core.jobs import Ending, Reply
from envaudit.core.secrets import revealed
from envaudit.core.text import now, texts_in
from envaudit.runs.conditions.inputs import Input, Inputs
from envaudit.runs.conditions.tracker import Tracker
from envaudit.runs.machine import describe_machine
from envaudit.runs.settings import Settings
from envaudit.runs.userfiles import UserFiles
from envaudit.stacks.cache import cache_folder, code_digest, content_key, remove_stale
from envaudit.stacks.git import Revision, git
from envaudit.stacks.runtime import Stack, Workspace
from envaudit.worker.job import Job

if TYPE_CHECKING:
    from envaudit.runs.session import Subject

LookedUp = tuple[Reply[object], Inputs]
_TERMS = ("imports", "policy", "reset_options", "ignore", "tolerance", "budget", "timeout", "memory_mb")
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


@dataclass(frozen=True)
class _Kept:
    """An answer in the cache. The contents of its files follow it."""

    facts: object
    file_names: list[str]
    found_at: str
    folder: Path
    states: list[tuple[Input, str]]
    unseen: set[Use]
    of_commits: set[str]


def is_lasting(reply: Reply[object]) -> bool:
    """The state of the machine had no part in it."""
    if failure := reply.failure:
        # What cannot be made may lack a download or a display, which the user is about to supply.
        is_of_setting_up = failure.stage in ("import", "make") and failure.ending is Ending.RAISED
        if failure.ending in _OF_CHANCE or is_of_setting_up or failure.is_of_system:
            return False
    return reply.worker_lost is None


class Reuse:
    def __init__(self, options: Settings, tracker: Tracker, files: UserFiles) -> None:
        self._options, self._tracker, self._files = options, tracker, files
        self._here = tracker.original(files.workspace.folder)
        self._paths = [os.path.relpath(path, files.workspace.folder) for path in files.workspace.paths]
        self._folders: dict[tuple[object, ...], Path] = {}
        self._checkout_keys: dict[Stack, str] = {}
        self._looked_up: dict[tuple[Stack, str], LookedUp] = {}
        self._asking: dict[tuple[Stack, str], threading.Lock] = {}
        self._lock = threading.Lock()

    def key_of(self, revision: Revision, workspace: Workspace) -> tuple[str, Inputs]:
        """A commit fixes its checkout, but for the user's files that were copied there, which are returned too."""
        assert workspace.moved is not None
        names = filter(None, git(workspace.moved[1], "ls-files", "-z", "--others").split("\0"))
        copied = self._tracker.of_files(revision.repository / name for name in names)
        return content_key(revision.commit, revision.prefix, *copied.states.values()), copied

    def add_stack(self, stack: Stack, workspace: Workspace, checkout_key: str) -> None:
        """The key stands for the files of a commit's checkout, so they need not be tracked."""
        self._checkout_keys[stack] = checkout_key
        if checkout_key and workspace.moved:
            self._tracker.leave_out(workspace.moved[1])

    def place_of(self, subjects: Sequence["Subject"], question: object, on_any_machine: bool = False) -> Path | None:
        """Where the answer about these subjects is kept. None for a factory or a policy in a file of the user's."""
        names_file = any(spelling in self._files.named for spelling in self._options.all_callables)
        if names_file or any(subject.target.folder for subject in subjects):
            return None
        about = []
        for subject in subjects:
            stack = subject.stack
            about.append((stack.spec.name, self._checkout_keys[stack], subject.slug, revealed(to_json(subject.target))))
        kwargs = revealed([subject.target.kwargs for subject in subjects])
        return self._place([subject.stack for subject in subjects], [question, about], kwargs, on_any_machine)

    def look_up(self, stack: Stack, job: Job[Any], ask: Callable[[], LookedUp]) -> LookedUp:
        """Calls `ask` at most once for a job about a whole stack, and not at all if an earlier run has its facts."""
        question = json.dumps([job.label, to_json(job), self._checkout_keys[stack]])
        with self._lock:
            once = self._asking.setdefault((stack, question), threading.Lock())
        with once:
            if (stack, question) not in self._looked_up:
                place = None if self._files.named else self._place([stack], question)
                if answer := self.recall(place):
                    reply, inputs = Reply(answer.facts), answer.inputs
                else:
                    reply, inputs = ask()
                    is_kept = is_lasting(reply) and not reply.failure and job.is_whole(job.read(reply).facts)
                    self.keep(place, Answer(reply.facts, inputs=inputs) if is_kept else None)
                self._looked_up[stack, question] = reply, inputs
        return self._looked_up[stack, question]

    def _place(
        self, stacks: Sequence[Stack], question: object, kwargs: object = (), on_any_machine: bool = False
    ) -> Path | None:
        """None where the answer may depend on what can be edited: an interpreter, or a file among the `kwargs`."""
        folders = [stack.workspace.folder for stack in stacks]
        if any(stack.identity is None for stack in stacks) or any(_is_file(text, folders) for text in texts_in(kwargs)):
            return None
        if (key := (on_any_machine, *stacks)) not in self._folders:
            self._folders[key] = self._folder(stacks, None if on_any_machine else describe_machine())
        terms = [getattr(self._options, name) for name in _TERMS]
        return self._folders[key] / content_key(json.dumps([terms, self._paths, question]))

    def _folder(self, stacks: Sequence[Stack], machine: object) -> Path:
        conditions = json.dumps([code_digest(), machine, list(map(_conditions, stacks))])
        folder = cache_folder() / "answers" / content_key(conditions)
        with suppress(OSError):
            if folder.exists():
                os.utime(folder)
            else:
                remove_stale(folder.parent)
        return folder

    def recall(self, place: Path | None) -> Answer | None:
        if place is None or self._options.is_fresh:
            return None
        try:
            head, *contents = (payload for _, payload in frames.unpack(zlib.decompress(place.read_bytes())))
            kept = from_json(_Kept, json.loads(head))
            files = dict(zip(kept.file_names, contents, strict=True))
        except (OSError, TypeError, ValueError, zlib.error):
            return None
        # Nothing tells whether a path was relative, so from another folder it must hold in both readings.
        inputs = Inputs(unseen=kept.unseen, of_commits=kept.of_commits)
        for (kind, path), state in kept.states:
            inputs.states[Input(kind, Path(os.path.normpath(self._here / os.path.relpath(path, kept.folder))))] = state
        if self._tracker.changed(Inputs({**dict(kept.states), **inputs.states})):
            return None
        return Answer(kept.facts, files, kept.found_at, inputs)

    def keep(self, place: Path | None, answer: Answer | None) -> None:
        """None forgets the earlier answer, which a new attempt has overtaken. A cache that fails costs only time."""
        if place is None:
            return
        with suppress(StoreError, OSError):
            # Whoever works on their own code expects it to be run, and its reproducers hold the place of their run.
            if answer is None or answer.inputs.has_own_code or answer.inputs.rewritten:
                place.unlink(missing_ok=True)
                return
            used = (list(answer.inputs.states.items()), answer.inputs.unseen, answer.inputs.of_commits)
            kept = _Kept(answer.facts, list(answer.files), now(), self._here, *used)
            bodies = (frames.pack(frames.BODY, content) for content in answer.files.values())
            write_atomically(place, zlib.compress(b"".join([frames.pack_json(to_json(kept)), *bodies]), 1))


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

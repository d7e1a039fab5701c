"""Prepares one arm's worktree and stack, runs its seeds there, and tracks the files that they depend on."""

import os
import threading
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from envaudit.core.accesses import Access, Use, read_accesses
from envaudit.core.codec import to_json
from envaudit.core.errors import EnvauditError, StackError, UsageError
from envaudit.core.files import reading, write_atomically, writing
from envaudit.core.jobs import Ending
from envaudit.core.secrets import concealed
from envaudit.core.target import named_file
from envaudit.core.text import slug
from envaudit.experiment.in_stack import CommandJob, EpisodeJob
from envaudit.experiment.instrument import instrument, load_patch, remove_worktree, revision_of
from envaudit.experiment.options import Arm, Spec, secrets_of, without_values
from envaudit.experiment.results import CUT, DONE, EVIDENCE, OUTPUTS, PLAN, REPORT, WORKTREES, Plan, PlannedArm, Source
from envaudit.hooks import append_row, row_of
from envaudit.runs.claim import Claim
from envaudit.runs.conditions.checking import changes, installed_code, placeable
from envaudit.runs.conditions.inputs import Code, Inputs
from envaudit.runs.folder import LEDGER, LOG, MARKDOWN
from envaudit.runs.plan import list_targets, one_subject
from envaudit.runs.session import Session
from envaudit.runs.settings import MAX_TIMEOUT_SECONDS, Settings
from envaudit.stacks.docker.engine import NOBODY
from envaudit.stacks.git import git
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import own_interpreter, parse_stack
from envaudit.worker.commands import OUTPUT

PHASE = "rollout"
_REPORTED, _OPENED = ".files-reported", ".files-opened"
"""Beside a command's output: the files that it reports, and those that the kernel sees. A kill leaves them."""
_NOT_THE_EPISODES = (Ending.UNUSABLE, Ending.INTERNAL, Ending.NEEDS_ARGUMENTS, Ending.NEEDS_DEPENDENCY)


class ArmRunner:
    def __init__(
        self, spec: Spec, arm: Arm, shared: Settings, held: Claim, folder: Path, cleanup: ExitStack, say: Say
    ) -> None:
        """The current folder is the spec's, and `folder` the absolute path of the one that is held."""
        self.arm, self._held, self._folder = arm, held, folder
        self._stem = f"{spec.arms.index(arm) + 1}-{slug(arm.name)}"
        asked = {key: value for key, value in to_json(arm).items() if key not in ("name", "timeout", "memory_mb")}
        self._secrets, self._asked = secrets_of(asked), without_values(asked)
        self._source = Source(chunk_length=arm.chunk_length)
        self._tree = self._worktree(cleanup) if arm.repo or arm.rev or arm.patch else None
        roots = [str(root) for root in (self._tree / "src", self._tree) if root.is_dir()] if self._tree else []
        options = replace(
            shared,
            targets=(self._in_tree(arm.target),) if arm.target and not arm.command else (),
            stack=(arm.stack,) if arm.stack else (),
            kwargs=(concealed(arm.kwargs),),
            policy=arm.policy and self._in_tree(arm.policy),
            imports=arm.imports,
            path=(*roots, *map(self._placed, arm.path)),
            timeout=arm.timeout or (MAX_TIMEOUT_SECONDS if arm.command else shared.timeout),
            memory_mb=arm.memory_mb or shared.memory_mb,
        )
        self.session = session = Session(options, say, output=folder if arm.command else None)
        cleanup.callback(session.close)
        held.keep_log(session.log)
        ours = (PLAN, EVIDENCE, REPORT, MARKDOWN, DONE, CUT, LOG, LEDGER, WORKTREES, f"{OUTPUTS}/{self._stem}")
        session.tracker.leave_out(*(place / name for place in (folder, folder.resolve()) for name in ours))
        session.tracker.leave_out(spec.file, spec.file.resolve())
        if arm.command:
            stack = session.open(parse_stack(arm.stack) if arm.stack else own_interpreter())
            self._listing = list_targets(session, stack, ())
        else:
            self.subject, self._listing = one_subject(session)
        if self._listing.stack.spec.revision and not self._tree:
            self._source = replace(self._source, commit=self._listing.stack.spec.revision.commit)
        self._installed = installed_code(session, [self._listing.stack], suffix="")
        self._lock = threading.Lock()
        self._inputs, self._stopped = session.inputs, Inputs()
        self._code = self._installed.with_inputs(self._inputs)

    def _worktree(self, cleanup: ExitStack) -> Path:
        arm, tree = self.arm, self._folder / WORKTREES / self._stem
        edits = load_patch(Path(arm.patch).expanduser()) if arm.patch else []
        revision = revision_of(Path(arm.repo or ".").expanduser(), arm.rev or "HEAD")
        if not self._held.owns(WORKTREES):
            write_atomically(self._held.reserve(WORKTREES) / ".gitignore", "*\n")
        mark, _ = instrument(revision, edits, tree)
        cleanup.callback(remove_worktree, revision.repository, tree)
        self._source = Source(mark.commit, mark.diff_sha256, arm.chunk_length)
        self._start, self._repository = tree / revision.prefix, revision.repository
        return tree

    def _placed(self, name: str) -> str:
        """A file or folder of the repository is the worktree's copy, so that the commit and the patch hold for it."""
        path = Path(name).expanduser().resolve()
        if self._tree is None or not path.is_relative_to(self._repository):
            return name
        copy = self._tree / path.relative_to(self._repository)
        return str(copy) if copy.exists() else name

    def _in_tree(self, spelling: str) -> str:
        file = named_file(spelling)
        return spelling if file is None else self._placed(file) + spelling.removeprefix(file)

    def describe(self) -> PlannedArm:
        self._depend_on(Inputs())
        return PlannedArm(self.arm.name, self._asked, self._source, self._listing.describe(), self._code)

    def _depend_on(self, inputs: Inputs) -> None:
        with self._lock:
            before = dict(self._inputs.states)
            self._inputs.add(inputs)
            self._inputs.add(self.session.tracker.restated(self._inputs))
            if self._inputs.states != before:
                self._code = self._installed.with_inputs(self._inputs)

    def find_stopped_commands(self, seeds: Collection[int]) -> None:
        """Takes up what the commands that failed or were killed had used, if they recorded one of these seeds."""
        for log in (self._folder / OUTPUTS).glob(f"[0-9]*-{slug(self.arm.name)}/**/{_REPORTED}"):
            place = log.parent
            has_rows = int(place.name.removeprefix("seed-")) in seeds if place.name.startswith("seed-") else bool(seeds)
            if has_rows and self._held.owns(str(log.relative_to(self._folder))):
                self._stopped.add(self._inputs_in(place, is_whole=False))

    def resume(self, earlier: Code) -> list[str]:
        """Goes on from the rows of an earlier run. Returns the names of what has changed since."""
        earlier = earlier if earlier.installed else placeable(earlier)
        inputs = earlier.inputs()[0]
        inputs.add(self._stopped)
        inputs.add(self.session.tracker.restated(inputs))
        self._depend_on(inputs)
        return changes(self.session, earlier.joined(Code.of(inputs)), self._installed)

    def _inputs_in(self, place: Path, is_whole: bool) -> Inputs:
        with reading(place):
            reported, opened = (read_accesses((place / name).read_bytes()) for name in (_REPORTED, _OPENED))
        episodes = [position for position, access in enumerate(reported) if access.use is Use.EPISODE]
        if episodes and not is_whole:  # no row rests on what came later, such as the file that it failed for
            reported = reported[: episodes[-1]] + [access for access in reported if access.use is Use.WRITTEN]
        return self.session.tracker.inputs_of(self._listing.stack, reported, opened)

    def play(self, plan: Plan, seed: int, save_plan: Callable[[], None]) -> str | None:
        """Records one episode, on a new instance in a new process. Returns its error."""
        arm, policy = self.arm, self.session.policy(self.subject.stack)
        job = EpisodeJob(seed, policy, arm.chunk_length, arm.episode_steps, arm.success_key, arm.success_return)
        subject = replace(self.subject, slug=f"seed-{seed}")
        with self.session.watching([subject]) as watched:
            reply = self.session.run(subject, job, 1)
        facts, failure = reply.facts, reply.failure
        if failure is not None and (failure.ending in _NOT_THE_EPISODES or failure.stage in ("import", "make")):
            raise UsageError(f"the arm {arm.name} cannot play seed {seed}: {failure.message}")
        names: dict[str, str | None] = {"phase": plan.terms.phase or PHASE, "run": plan.run, "arm": arm.name}
        names.update(commit=self._source.commit, patch=self._source.patch, task=plan.task or "")
        counts = {"actions": facts.actions, "chunk_length": arm.chunk_length, "action_width": facts.action_width}
        error = None if failure is None else failure.message
        row = row_of(names, {"trial": 0, "seed": seed, **counts}, facts.success, facts.total, error, facts.extra)
        self._depend_on(watched.inputs)
        save_plan()
        with writing(self._folder / EVIDENCE):
            append_row(str(self._folder / EVIDENCE), row)
        return str(row["error"]) if row["error"] else None

    def run_command(self, plan: Plan, seeds: list[int], resumed_at: int, save_plan: Callable[[], None]) -> None:
        """The user's program records its episodes itself."""
        arm, stack = self.arm, self._listing.stack
        place = self._folder / OUTPUTS / self._stem / (f"seed-{seeds[0]}" if arm.runs_each_seed else "")
        values = {"seed": seeds[0]} if arm.runs_each_seed else {"seeds": ",".join(map(str, seeds))}
        known = {**values, **vars(self._source), "arm": arm.name, "run": plan.run, "task": plan.task}
        known.update(resumed_at=resumed_at, out=stack.path_of(place), evidence=stack.path_of(self._folder / EVIDENCE))
        workspace = self.session.workspace
        known.update(here=stack.path_of(workspace.folder))
        names = [str(place.relative_to(self._folder) / name) for name in (OUTPUT, _REPORTED, _OPENED)]
        with writing(place):
            output, reported, opened = map(self._held.reserve, names)
            for path in (output, opened, reported):
                path.write_bytes(b"")
            if stack.runtime == "docker" and not os.getuid():
                for path in (place, output, reported):
                    os.chown(path, NOBODY, -1)

        def note(access: Access) -> None:
            with suppress(OSError), opened.open("ab") as log:
                log.write(access.pack())

        self.session.tracker.cover_named([*arm.command, *arm.variables.values()])
        job = CommandJob(
            command=arm.command,
            values={name: str(value) for name, value in known.items() if value is not None},
            variables=arm.variables,
            start=str(stack.path_of(self._start if self._tree else workspace.folder)),
            paths=[str(stack.path_of(path)) for path in workspace.paths],
            log=str(stack.path_of(reported)),
            secrets=self._secrets,
            home=str(Path.home()),
        )
        with self.session.tracker.telling(stack, note):
            reply = self.session.ask(stack, job, label=f"command {arm.name}", limits=self.session.options.limits)
        if reply.failure is not None:
            raise EnvauditError(f"the arm {arm.name} failed: {reply.failure.message}. Its output is in {place}")
        self._depend_on(self._inputs_in(place, is_whole=True))
        save_plan()
        self._held.remove(*names[1:])


def remove_worktrees(held: Claim, folder: Path) -> None:
    """Those that this command made, also in a run that was killed."""
    for tree in (folder / WORKTREES).glob("*/"):
        if held.owns(f"{WORKTREES}/{tree.name}/.git"):
            with suppress(StackError):
                remove_worktree(tree / git(tree, "rev-parse", "--git-common-dir").removesuffix("\n"), tree)
    held.remove(f"{WORKTREES}/.gitignore")
    held.remove(WORKTREES)

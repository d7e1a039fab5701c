"""One arm, made ready: its worktree, its stack, and the running of a seed there."""

import hashlib
import os
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.files import writing
from envaudit.core.jobs import Ending
from envaudit.core.text import slug
from envaudit.experiment.patches import load_patch
from envaudit.experiment.spec import Arm
from envaudit.experiment.worktrees import instrument, remove_worktree, revision_of
from envaudit.hooks.evidence import append_row, row_of
from envaudit.running.listing import list_targets
from envaudit.running.plan import one_subject
from envaudit.running.session import Session
from envaudit.running.settings import MAX_TIMEOUT_SECONDS, Settings
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import own_interpreter, parse_stack
from envaudit.store.experiment import EVIDENCE

WORKTREES, OUTPUTS = "worktrees", "outputs"
PHASE = "rollout"
_NOT_THE_EPISODES = (Ending.UNUSABLE, Ending.INTERNAL, Ending.NEEDS_ARGUMENTS, Ending.NEEDS_DEPENDENCY)


class ReadyArm:
    def __init__(self, arm: Arm, number: int, shared: Settings, folder: Path, cleanup: ExitStack, say: Say) -> None:
        """The current folder is the spec's."""
        self.arm, self._folder, self._stem = arm, folder, f"{number}-{slug(arm.name)}"
        self.source: dict[str, Any] = {"commit": None, "patch": None, "chunk_length": arm.chunk_length}
        self._tree = self._worktree(cleanup) if arm.has_worktree else None
        roots = [str(each) for each in (self._tree / "src", self._tree) if each.is_dir()] if self._tree else []
        options = replace(
            shared,
            targets=(arm.target,) if arm.target and not arm.command else (),
            stack=(arm.stack,) if arm.stack else (),
            kwargs=(arm.kwargs,),
            policy=arm.policy,
            imports=arm.imports,
            path=(*roots, *arm.path),
            timeout=arm.timeout or (MAX_TIMEOUT_SECONDS if arm.command else shared.timeout),
            memory_mb=arm.memory_mb or shared.memory_mb,
        )
        session = Session(options, say, output=folder if arm.command else None)
        self._session = cleanup.enter_context(closing(session))
        session.log.keep_in(folder)
        if arm.command:
            self._listing = list_targets(
                session, session.open(parse_stack(arm.stack) if arm.stack else own_interpreter()), ()
            )
        else:
            self._subject, self._listing = one_subject(session)
        if self._listing.stack.spec.revision and not self._tree:
            self.source["commit"] = self._listing.stack.spec.revision.commit

    def _worktree(self, cleanup: ExitStack) -> Path:
        arm, tree = self.arm, self._folder / WORKTREES / self._stem
        edits = load_patch(Path(arm.patch).expanduser()) if arm.patch else []
        revision = revision_of(Path(arm.repo or ".").expanduser(), arm.rev or "HEAD")
        remove_worktree(revision.repository, tree)  # that of a run that was killed
        mark = instrument(revision, edits, tree).to_json()
        cleanup.callback(remove_worktree, revision.repository, tree)
        self.source.update(commit=mark["commit"], patch=mark["diff_sha256"])
        self._start = tree / revision.prefix
        return tree

    def describe(self) -> dict[str, Any]:
        """All that its episodes depend on. A run is resumed only under the same."""
        asked = {key: value for key, value in asdict(self.arm).items() if key not in ("name", "timeout", "memory_mb")}
        words = [*self.arm.command, self.arm.target or "", self.arm.policy or "", *self.arm.imports]
        modules = [f"{word.partition(':')[0].replace('.', '/')}.py" for word in words]
        named = [*words, *(word.rpartition(":")[0] for word in words), *modules]
        files = {
            name: _digest(name) for name in named if os.path.isfile(name) and not (self._tree and self.arm.command)
        }
        about = {"asked": asked, "source": self.source, "files": files, "stack": self._listing.describe()}
        return {"name": self.arm.name, **about}

    def play(self, run: str, task: str, seed: int) -> str | None:
        """Records one episode, on a new instance in a new process. Returns its error."""
        arm, policy = self.arm, self._session.policy(self._subject.stack)
        terms = {
            name: getattr(arm, name) for name in ("chunk_length", "episode_steps", "success_key", "success_return")
        }
        reply = self._session.run(self._subject, "episode", 1, seed=seed, policy=policy and asdict(policy), **terms)
        facts, failure = reply.facts, reply.failure
        if failure is not None and (failure.ending in _NOT_THE_EPISODES or failure.stage in ("import", "make")):
            raise UsageError(f"the arm {arm.name} cannot play seed {seed}: {failure.message}")
        source = {"run": run, "arm": arm.name, "commit": self.source["commit"], "patch": self.source["patch"]}
        counts = {"actions": facts.get("actions"), "chunk_length": arm.chunk_length, "action_width": facts.get("width")}
        outcome = (
            facts.get("success"),
            facts.get("total"),
            counts,
            failure and failure.message,
            facts.get("extra", {}),
        )
        row = row_of(source, PHASE, task, 0, seed, *outcome)
        with writing(self._folder / EVIDENCE):
            append_row(str(self._folder / EVIDENCE), row)
        return row["error"] and str(row["error"])

    def command(self, run: str, task: str, seeds: list[int], resumed_at: int) -> None:
        """The user's program records its episodes itself."""
        arm, stack = self.arm, self._listing.stack
        place = self._folder / OUTPUTS / self._stem / (f"seed-{seeds[0]}" if arm.runs_each_seed else "")
        values = {"seed": seeds[0]} if arm.runs_each_seed else {"seeds": ",".join(map(str, seeds))}
        known = {**values, **self.source, "arm": arm.name, "run": run, "task": task, "resumed_at": resumed_at}
        known.update(out=stack.path_of(place), evidence=stack.path_of(self._folder / EVIDENCE))
        workspace = self._session.workspace
        reply = self._session.ask(
            stack,
            "command",
            f"command {arm.name}",
            limits=self._session.options.limits,
            command=arm.command,
            values={name: str(value) for name, value in known.items() if value is not None},
            variables=arm.variables,
            start=str(stack.path_of(self._start if self._tree else workspace.folder)),
            paths=[str(stack.path_of(path)) for path in workspace.paths],
        )
        if reply.failure is not None:
            raise EnvauditError(f"the arm {arm.name} failed: {reply.failure.message}. Its output is in {place}")


def _digest(name: str) -> str:
    with open(name, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]

"""One arm, made ready: its worktree, its stack, and the running of a seed there."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from envaudit.core.errors import EnvauditError, StackError, UsageError
from envaudit.core.files import write_atomically, writing
from envaudit.core.jobs import Ending
from envaudit.core.target import named_file
from envaudit.core.text import filled, slug, texts_in
from envaudit.experiment.patches import load_patch
from envaudit.experiment.spec import Arm
from envaudit.experiment.worktrees import instrument, remove_worktree, revision_of
from envaudit.hooks.evidence import append_row, row_of
from envaudit.running.listing import list_targets
from envaudit.running.own_code import own_files, stored_name
from envaudit.running.plan import one_subject
from envaudit.running.session import Session
from envaudit.running.settings import MAX_TIMEOUT_SECONDS, Settings
from envaudit.stacks.git import git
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
            targets=(self._in_tree(arm.target),) if arm.target and not arm.command else (),
            stack=(arm.stack,) if arm.stack else (),
            kwargs=(arm.kwargs,),
            policy=arm.policy and self._in_tree(arm.policy),
            imports=arm.imports,
            path=(*roots, *map(self._placed, arm.path)),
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
        remove_worktree(revision.repository, tree)  # what a kill left half made
        mark = instrument(revision, edits, tree).to_json()
        cleanup.callback(remove_worktree, revision.repository, tree)
        self.source.update(commit=mark["commit"], patch=mark["diff_sha256"])
        self._start, self._repository = tree / revision.prefix, revision.repository
        write_atomically(tree.parent / ".gitignore", "*\n")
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

    def describe(self, seeds: Sequence[int]) -> dict[str, Any]:
        """All that its episodes are known to depend on. A run is resumed only under the same."""
        asked = {key: value for key, value in asdict(self.arm).items() if key not in ("name", "timeout", "memory_mb")}
        named = [path for path in self._named_files(seeds) if self._is_unfixed(path)]
        reached = own_files(self._session.options, named)
        files = {stored_name(path): digest for path, digest in reached.items() if self._is_unfixed(path)}
        about = {"asked": asked, "source": self.source, "files": files, "stack": self._listing.describe()}
        return {"name": self.arm.name, **about}

    def _is_unfixed(self, path: Path) -> bool:
        """The commit and the patch fix what is in the worktree."""
        return not Path(self._placed(str(path))).is_relative_to(self._folder)

    def _named_files(self, seeds: Sequence[int]) -> Iterator[Path]:
        """Those that its words name: as a path, after an `=`, before a `:` or as a module."""
        arm, here = self.arm, Path.cwd()
        words = [
            *arm.command,
            arm.target or "",
            arm.policy or "",
            *arm.imports,
            *arm.variables.values(),
            *texts_in(arm.kwargs),
        ]
        values = {"arm": arm.name, "chunk_length": str(arm.chunk_length), "here": str(here)}
        words = [
            filled(word, {**values, "seed": str(seed)})
            for word in words
            for seed in (seeds if "{seed}" in word else [0])
        ]
        start = self._start if self._tree and arm.command else here
        for word in dict.fromkeys(words):
            module = f"{word.partition(':')[0].replace('.', '/')}.py"
            places = [(start, name) for name in (word, word.partition("=")[2], word.rpartition(":")[0])]
            places += [(here, os.path.join(folder, module)) for folder in ("", *arm.path)]
            yield from (folder / name for folder, name in places if os.path.isfile(folder / name))

    def play(self, run: str, task: str, phase: str | None, seed: int) -> str | None:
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
        row = row_of(source, phase or PHASE, task, 0, seed, *outcome)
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
        known.update(here=stack.path_of(workspace.folder))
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


def remove_worktrees(folder: Path) -> None:
    """All of the run's, also those that a killed one left under other names."""
    for tree in (folder / WORKTREES).glob("*/"):
        with suppress(StackError):
            if (tree / ".git").is_file():
                remove_worktree(tree / git(tree, "rev-parse", "--git-common-dir").removesuffix("\n"), tree)
    with suppress(OSError):
        (folder / WORKTREES / ".gitignore").unlink(missing_ok=True)
        (folder / WORKTREES).rmdir()

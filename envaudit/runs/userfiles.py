"""The user's files and folders that a run's options name, and where a worker finds them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from envaudit.core.errors import UsageError
from envaudit.core.secrets import revealed
from envaudit.core.target import FACTORY, Target, is_module_name, is_saved_policy, module_of_file, named_file
from envaudit.core.text import texts_in
from envaudit.runs.settings import Settings
from envaudit.stacks.copies import checked_out, require_current_install, workspace_of
from envaudit.stacks.imports import module_files
from envaudit.stacks.project import MARKS_OF_RESULTS, NEVER_SOURCE
from envaudit.stacks.runtime import Stack, Workspace
from envaudit.stacks.spec import StackSpec, own_interpreter


@dataclass(frozen=True)
class UserFiles:
    named: dict[str, Path]
    """The file of each target, policy or other callable that is spelled with one."""
    workspace: Workspace

    @classmethod
    def of(cls, options: Settings, inputs: Sequence[Path] = (), output: Path | None = None) -> "UserFiles":
        spellings = [*options.targets, *options.all_callables]
        named = {name: _existing(file, "file") for name in spellings if (file := named_file(name))}
        paths = tuple(_existing(path, "folder") for path in options.path)
        return cls(named, Workspace(Path.cwd(), paths, (*named.values(), *inputs), output=output))

    @contextmanager
    def for_stack(self, spec: StackSpec, options: Settings) -> Iterator[tuple[StackSpec, Workspace]]:
        """What to install, and the user's folders as the stack's own commit or copy of the project has them."""
        policies = [file for spelling in options.all_callables for file in self._of_policy(spelling)]
        spellings = [*options.targets, *options.imports, *options.all_callables]
        names = [spelling.partition(":")[0] for spelling in spellings if spelling not in self.named]
        modules, texts = list(filter(is_module_name, names)), list(texts_in(revealed(options.kwargs)))
        if spec.revision is not None:
            with checked_out(spec) as checkout:
                yield checkout.spec, checkout.workspace(self.workspace, policies, modules, texts)
        elif spec.project is not None:
            yield spec, workspace_of(spec.project, self.workspace, policies, modules, texts)
        else:
            if spec == own_interpreter():
                require_current_install(self.workspace, modules)
            yield spec, self.workspace

    def _of_policy(self, spelling: str) -> list[Path]:
        if spelling in self.named:
            return [self.named[spelling]]
        return module_files(spelling.rpartition(":")[0], [*self.workspace.paths, self.workspace.folder])[-1:]

    def callable_named(self, stack: Stack, spelling: str) -> Target:
        if is_saved_policy(spelling):
            return Target(spelling, FACTORY, path_in(stack, self.named[spelling]), "")
        module, _, name = spelling.rpartition(":")
        if spelling not in self.named:
            return Target(spelling, FACTORY, name, module)
        folder, module = module_of_file(str(self.named[spelling]))
        return Target(spelling, FACTORY, name, module, folder=path_in(stack, Path(folder)))

    def located(self, stack: Stack, target: Target) -> Target:
        """A target that was listed on another machine, where its file had another place."""
        if target.folder is None:
            return target
        folder, _ = module_of_file(str(stack.workspace.place(self.named[target.id])))
        return replace(target, folder=str(stack.path_of(Path(folder))))


def path_in(stack: Stack, path: Path) -> str:
    return str(stack.path_of(stack.workspace.place(path)))


def visible_files(folder: Path) -> Iterator[Path]:
    """Without virtual environments and runs, and without hidden files, which often hold secrets."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        is_loop = any(here.samefile(above) for above in here.parents if above.is_relative_to(folder))
        if is_loop or (here != folder and {"pyvenv.cfg", *MARKS_OF_RESULTS} & set(names)):
            folders.clear()
            continue
        folders[:] = [name for name in folders if name not in NEVER_SOURCE and not name.startswith(".")]
        yield from (here / name for name in names if not name.startswith(".") and (here / name).is_file())


def _existing(name: str, kind: str) -> Path:
    path = os.path.abspath(os.path.expanduser(name))
    if not (os.path.isdir if kind == "folder" else os.path.isfile)(path):
        raise UsageError(f"there is no {kind} {name}")
    return Path(path)

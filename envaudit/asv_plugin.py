"""Lets stock asv measure through envaudit. asv's runner stays on the host, and no stack needs asv installed."""

import json
import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from typing import Any

from asv import environment, util
from asv.console import log
from asv.plugins.git import Git

from envaudit.asv_entries import REQUEST_VARIABLE
from envaudit.cli.request import checked
from envaudit.core.errors import EnvauditError, UsageError, require_one_of
from envaudit.core.secrets import concealed, variables_for
from envaudit.core.target import is_glob
from envaudit.history.asv_project import ENTRY_OPTIONS, RELEASES_DVCS, write_repository
from envaudit.runs.session import Session
from envaudit.runs.settings import Settings
from envaudit.stacks.choice import ChosenRuntime
from envaudit.stacks.spec import parse_stack, shipped_families


class Releases(Git):  # type: ignore[misc]
    """The generated repository of the family that the config names as its project. It is made when first needed."""

    dvcs = RELEASES_DVCS

    def __init__(self, url: str, project: str) -> None:
        if not self.is_local_repo(url):
            if project not in shipped_families():
                raise util.UserError(f"{url} is missing; `envaudit history` on that family writes it")
            try:
                write_repository(Path(url), project, shipped_families()[project])
            except EnvauditError as error:
                raise util.UserError(str(error)) from error
        super().__init__(url, project)

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False


class StackEnvironment(environment.Environment):  # type: ignore[misc]
    """Stands for the stack of whichever commit is checked out."""

    tool_name = "envaudit"
    matches_python_fallback = False

    def __init__(self, conf: Any, python: str, requirements: dict[str, str], tagged_env_vars: dict[Any, str]) -> None:
        try:
            options = _options(getattr(conf, "envaudit", {}))
            settings = Settings.from_json(options)
            runtime = ChosenRuntime(settings.runtime, settings.base, log.info).name
        except EnvauditError as error:
            raise util.UserError(f"the key `envaudit` of the config: {error}") from error
        self._options = {**options, "runtime": runtime}
        self._is_family = conf.dvcs == RELEASES_DVCS
        self._built: set[str] = set()
        self._requirements = requirements  # the base class reads it before it sets it
        # The runtime takes the place of Python's version, so that asv never joins timings of two runtimes.
        super().__init__(conf, runtime, requirements, tagged_env_vars)

    @property
    def name(self) -> str:
        return f"envaudit-{self._python}"

    @property
    def installed_commit_hash(self) -> None:
        return None

    def check_presence(self) -> bool:
        return os.path.isdir(self._path)

    def _setup(self) -> None:
        os.makedirs(self._path, exist_ok=True)

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        self.checkout_project(repo, commit_hash)
        request = self._request()
        shutil.rmtree(request["scratch"], ignore_errors=True)
        if commit_hash in self._built:
            return
        try:
            settings = Settings.from_json({**self._options, "targets": []})
            with chdir(request["folder"]), Session(settings, log.info) as session:
                session.open(parse_stack(request["options"]["stack"][0]))
        except (EnvauditError, OSError) as error:  # asv goes on to other commits only after this kind
            log.error(str(error))
            raise util.ProcessError(["envaudit", "build", commit_hash], 1, "", str(error)) from error
        self._built.add(commit_hash)

    def run(self, args: list[str], **kwargs: Any) -> Any:
        try:
            secrets = variables_for(self._options)
        except UsageError as error:
            raise util.UserError(f"the key `envaudit` of the config: {error}") from error
        variables = {**kwargs.pop("env", os.environ), **secrets, **self._global_env_vars}
        variables[REQUEST_VARIABLE] = json.dumps(self._request())
        return util.check_output([sys.executable, *args], env=variables, **kwargs)

    def _request(self) -> dict[str, Any]:
        stack = os.path.join(self._build_root, self._project) if self._is_family else "git:HEAD"
        return {
            "folder": os.path.join(self._build_root, self._repo_subdir),
            "scratch": os.path.join(self._path, "trainings"),
            "is_family": self._is_family,
            "options": {**self._options, "stack": [stack]},
        }


def _options(table: Any) -> dict[str, Any]:
    if not isinstance(table, dict) or not table.get("targets"):
        raise UsageError('it needs targets, as in {"targets": ["my_pkg:make_env"]}')
    for key in table:
        require_one_of("option", key, ENTRY_OPTIONS)
    options = concealed({key: checked(key, value) for key, value in table.items()})
    if glob := next(filter(is_glob, options["targets"]), None):
        raise UsageError(f"asv needs a fixed list of ids, and {glob} is a glob; `envaudit asv-config` writes one out")
    return {**options, "runtime": os.environ.get("ENVAUDIT_RUNTIME") or options.get("runtime", "auto")}

"""Each Python that an experiment's command starts runs this first, and so reports the files that it uses."""

import importlib.machinery
import importlib.util
import json
import os
import sys


def _watch() -> None:
    from envaudit.worker.watching import Watch, appender

    log, prefix, skipped = json.loads(os.environ["ENVAUDIT_WATCH"])
    write = appender(os.open(log, os.O_WRONLY | os.O_APPEND))
    Watch(write, skipped, skips_installed=sys.prefix == prefix).start()


def _run_the_hidden_one() -> None:
    spec = importlib.machinery.PathFinder.find_spec(__name__)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.path.remove(os.path.dirname(__file__))
if "ENVAUDIT_WATCH" in os.environ and sys.version_info >= (3, 9):
    _watch()
_run_the_hidden_one()

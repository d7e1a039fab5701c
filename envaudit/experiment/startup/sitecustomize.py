"""Each Python that an experiment's command starts runs this first, and so reports the files that it uses.

A command may start any Python, so the syntax here is that of the oldest.
"""

import os
import sys

sys.path.remove(os.path.dirname(__file__))
if sys.version_info >= (3, 9):  # noqa: UP036
    import importlib.machinery
    import importlib.util
    import json

    from envaudit.worker.process.watching import Watch, appender

    if "ENVAUDIT_WATCH" in os.environ:
        log, prefix, skipped = json.loads(os.environ["ENVAUDIT_WATCH"])
        Watch(appender(os.open(log, os.O_WRONLY | os.O_APPEND)), skipped, skips_installed=sys.prefix == prefix).start()
    hidden = importlib.machinery.PathFinder.find_spec(__name__)  # the one that this stands before
    if hidden is not None and hidden.loader is not None:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))

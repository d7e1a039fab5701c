"""Runs the command in a fork of an interpreter that has imported it already, which saves half a second a call.

Each call still has a process, a folder, an environment and an exit of its own. Calls share the hash seed and the
imports, so a test of how the program starts runs `harness.COMMAND` itself.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def run(arguments, cwd, variables):
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, "stdout"), Path(folder, "stderr")]
        call = [arguments, os.path.abspath(cwd), variables, outputs]
        print(json.dumps(call, default=str), file=_server().stdin, flush=True)
        status = int(_server().stdout.readline())
        return subprocess.CompletedProcess(arguments, status, *(path.read_text() for path in outputs))


@functools.cache
def _server():
    command = [sys.executable, "-P", __file__]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(server.communicate)
    return server


def _next_call():
    """Returns only in a fork, once for each line of the standard input."""
    for line in sys.stdin:
        if (pid := os.fork()) == 0:
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    sys.exit()


def _serve():
    from envaudit.cli.main import main

    for name in ("audit", "compare", "experiment"):
        importlib.import_module(f"envaudit.cli.{name}")
    for name in ("envaudit.site.building", "matplotlib.figure", "scipy.special"):  # a report's, which take a second
        importlib.import_module(name)
    gc.freeze()
    arguments, cwd, variables, outputs = _next_call()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv[1:] = arguments
    sys.path.insert(0, os.getcwd())  # as `python -m` does
    main()


if __name__ == "__main__":
    _serve()

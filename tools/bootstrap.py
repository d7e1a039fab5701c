"""Makes .venv and installs the checkout into it.

python tools/bootstrap.py REQUIREMENT [OPTIONAL EXTRA...]
"""

import os
import platform
import shutil
import subprocess
import sys
import venv

PYTHON, UV = ".venv/bin/python", ".venv/bin/uv"


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def main(requirement, *optional):
    if sys.version_info < (3, 11):  # noqa: UP036 (make runs whichever python3 there is)
        sys.exit(f"envaudit needs Python 3.11 or later, not {platform.python_version()}. Try: make PYTHON=python3.12")
    if not os.path.exists(PYTHON):
        venv.create(".venv", symlinks=True, clear=True)
    if not os.path.exists(UV):
        install_uv()
    # Run through the project's own wrapper, which passes pip's index settings on to uv.
    install = (
        "import sys; from envaudit.stacks.uv import uv; sys.tracebacklimit = 0; uv(*sys.argv[1:], doing='installing')"
    )
    command = [PYTHON, "-c", install, "pip", "install", "--python", PYTHON, "--compile-bytecode", "--editable"]
    for extra in optional:  # the newest Python has no wheels for some of them yet
        if not succeeds(*command, f".[{extra}]"):
            print(f"The extra `{extra}` cannot be installed for this Python; the commands that need it will say so.")
    sys.exit(subprocess.run([*command, requirement]).returncode)


def install_uv():
    if succeeds(PYTHON, "-m", "ensurepip"):
        command = [PYTHON, "-m", "pip", "install", "--quiet", "uv"]
    elif succeeds(sys.executable, "-m", "pip", "--version"):
        command = [sys.executable, "-m", "pip", "--python", PYTHON, "install", "--quiet", "uv"]
    elif shutil.which("uv"):
        command = ["uv", "pip", "install", "--quiet", "--python", PYTHON, "uv"]
    else:
        sys.exit("This Python has neither ensurepip nor pip. Install one (on Debian: apt install python3-venv), or uv.")
    if subprocess.run(command).returncode:
        sys.exit("uv could not be installed; the installer's reason is above.")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Tells our files by their form, where no ledger vouches for them.

envaudit 0.1 kept no ledger, and an upload of a CI job's folder may leave hidden files out.
"""

import re
from pathlib import Path

_JSON = rb'\{\s*"schema": ?\d+,'
_SVG = rb"(<\?xml.*)?<svg .*</svg>\s*"
_FORMS = {
    "run-log.txt": rb"(?:\d{4}-\d\d-\d\dT[\d:]{8}Z\t[^\n]*+\n?)*+[\d:TZ-]*",
    "journal.jsonl": rb"(?:\[\d+, \{[^\n]*+\n?)*+[\[\d, ]*",
    "results.csv": rb"id,slug,venv,family,package,package_version,.*",
    "junit.xml": rb'<\?xml [^\n]*\n<testsuites [^\n]*\n *<testsuite name="envaudit" .*</testsuites>\n',
    "summary.md": rb"## envaudit( compare)?: .*</details>\n|## envaudit experiment: .*\n(\||- )[^\n]*\n",
    "request.json": _JSON + rb'\s*"options": \{.*',
    "metrics.json": _JSON + rb'\s*"runs": \[.*',
    "profile.json": _JSON + rb'.*"stages": .*',
    "bisection.json": _JSON + rb'.*"culprit": .*',
    "clips.json": _JSON + rb'\s*"clips": \[.*',
    ".py": rb'"""Exits with 1 while the fault is there.*',
    "metrics.svg": _SVG,
    "training.svg": _SVG,
}
_STAMPED = _JSON + rb'.*"envaudit": ?".*'
"""Any other result names the version that wrote it."""


def has_our_form(path: Path) -> bool:
    try:
        if path.is_symlink() or not path.is_file():
            return False
        form = _FORMS.get(path.name) or _FORMS.get(path.suffix, _STAMPED)
        return bool(re.fullmatch(form, path.read_bytes(), re.DOTALL))
    except OSError:
        return False


def has_lost_its_form(path: Path) -> bool:
    """Only a file with a form of its own can."""
    return path.name in _FORMS and not has_our_form(path)

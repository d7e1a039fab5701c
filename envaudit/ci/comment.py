"""Carries out `comment`: keeps one comment on a pull request up to date with the result of its gate.

The result comes from a job that ran a stranger's code. So it is read as data, and its text is escaped here. The pull
request is found from GitHub's own event, never from the result.
"""

import contextlib
import itertools
import json
import os
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from envaudit.core.errors import StoreError, UsageError
from envaudit.core.files import reading
from envaudit.core.judgement import Judgement
from envaudit.history.outcome import Outcome
from envaudit.history.report_files import markdown_blocks
from envaudit.history.results import load_history
from envaudit.runs.folder import MARKDOWN

MARK = "<!-- envaudit gate -->"
MOST_CHARACTERS = 60_000
"""GitHub takes 65,536."""
_AUTHOR = "github-actions[bot]"
_PAGE, _SECONDS = 100, 60


@dataclass(frozen=True)
class GateRun:
    id: int
    address: str
    commit: str
    head: str
    """The owner and the branch."""
    has_passed: bool

    @classmethod
    def of_event(cls, file: Path) -> "GateRun":
        with reading(file):
            event = json.loads(file.read_bytes())
            if "workflow_run" not in event:
                raise UsageError("comment is for the event workflow_run, as in the workflows of `envaudit init`")
            run = event["workflow_run"]
            head = f"{run['head_repository']['owner']['login']}:{run['head_branch']}"
            return cls(int(run["id"]), run["html_url"], run["head_sha"], head, run["conclusion"] == "success")


def comment_text(folder: Path, run: GateRun) -> str:
    blocks = [f"## envaudit: {Judgement.UNJUDGED.value}", "The gate did not come to a result. Its log says why."]
    with contextlib.suppress(StoreError), reading(folder):
        outcome = Outcome.of_last_call(load_history(folder))
        if (folder / MARKDOWN).is_file() and run.has_passed == (outcome.judgement is Judgement.PASSED):
            blocks = markdown_blocks(outcome)
            if any(step.comparison.failing for step in outcome.steps):
                blocks.insert(2, _how_to_accept(run))
    sizes = itertools.accumulate(len(block) + 2 for block in blocks)
    kept = [block for block, size in zip(blocks, sizes, strict=True) if size <= MOST_CHARACTERS]
    more = " The rest is in its summary." if len(kept) < len(blocks) else ""
    return "\n\n".join([MARK, *kept, f"For {run.commit}, from [this run]({run.address}).{more}"]) + "\n"


def _how_to_accept(run: GateRun) -> str:
    return (
        "If these changes are meant, run this on your branch, and commit the file that it writes:\n\n```sh\n"
        f"gh run download {run.id} --name envaudit-gate --dir results/gate-{run.id}\n"
        f'envaudit accept results/gate-{run.id} --reason "Why"\n```'
    )


def post_comment(folder: Path) -> str:
    """Says what it did."""
    names = ("GITHUB_EVENT_PATH", "GITHUB_API_URL", "GITHUB_REPOSITORY", "GITHUB_TOKEN")
    if missing := [name for name in names if not os.environ.get(name)]:
        raise UsageError(f"comment runs in a workflow of GitHub's, and {missing[0]} is not set")
    run = GateRun.of_event(Path(os.environ["GITHUB_EVENT_PATH"]))
    numbers = [
        pull["number"] for pull in _all("pulls", state="open", head=run.head) if pull["head"]["sha"] == run.commit
    ]
    if not numbers:
        return f"No open pull request is at {run.commit} any more, so nothing was posted"
    body = {"body": comment_text(folder, run)}
    for number in numbers:
        comments = _all(f"issues/{number}/comments")
        ours = next((one for one in comments if _is_ours(one)), None)
        if ours is None:
            _call("POST", f"issues/{number}/comments", body)
        else:
            _call("PATCH", f"issues/comments/{ours['id']}", body)
    return f"The comment on pull request {', '.join(map(str, numbers))} is up to date"


def _is_ours(comment: dict[str, Any]) -> bool:
    return bool((comment["user"] or {}).get("login") == _AUTHOR and comment["body"].startswith(MARK))


def _all(path: str, **query: str) -> Iterator[dict[str, Any]]:
    for page in itertools.count(1):
        items = _call("GET", f"{path}?{urlencode({**query, 'per_page': _PAGE, 'page': page})}")
        yield from items
        if len(items) < _PAGE:
            return


def _call(method: str, path: str, body: dict[str, str] | None = None) -> Any:
    address = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}"
    headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
    request = urllib.request.Request(address, json.dumps(body).encode() if body else None, headers, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['GITHUB_TOKEN']}")
    try:
        with urllib.request.urlopen(request, timeout=_SECONDS) as answer:
            return json.load(answer)
    except (OSError, ValueError) as error:
        raise StoreError(f"GitHub did not take {method} {path.partition('?')[0]}: {error}") from error

"""Converts between RLlib's JSON lines and Minari, with Minari's own storage code. It needs no environment."""

from __future__ import annotations

import json
from dataclasses import asdict

from envaudit.core.errors import EnvauditError
from envaudit.core.jobs import Job
from envaudit.worker.failures import Unusable
from envaudit.worker.process.journal import Journal


def run(job: Job, body: bytes, journal: Journal) -> None:
    from envaudit.offline.batches.reader import JsonReader
    from envaudit.offline.in_stack import minari_format

    given = job.arguments
    try:
        if given["to"] == "minari":
            reader = JsonReader(given["files"])
            journal.report(**minari_format.write(reader, given["folder"], given["name"], json.loads(given["about"])))
            journal.report(skipped_lines=reader.skipped_lines, problems=list(map(asdict, reader.problems)))
        else:
            journal.report(**minari_format.read(given["files"][0], given["folder"]))
    except (EnvauditError, OSError, ValueError, KeyError, AssertionError) as error:
        raise Unusable(str(error) if isinstance(error, EnvauditError) else f"Minari raised {error!r}") from error

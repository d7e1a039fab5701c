"""The `doctor` command."""

import json
from dataclasses import asdict
from pathlib import Path

from envaudit.cli.config import load_config
from envaudit.cli.output import show
from envaudit.stacks.doctor import examine
from envaudit.store.machine import usable_cores


def doctor_command(base: str | None, as_json: bool) -> None:
    items = examine(base or load_config(Path.cwd()).get("base"), usable_cores())
    if as_json:
        show(json.dumps({"schema": 1, "items": list(map(asdict, items))}, indent=1))
        return
    for item in items:
        show(f"{item.name:13} {'ok' if item.ok else 'no':3} {item.detail}")
        if item.remedy:
            show(f"{'':18}{item.remedy}")

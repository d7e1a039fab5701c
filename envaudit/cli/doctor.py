"""The `doctor` command."""

from dataclasses import asdict

from envaudit.cli.request import Request
from envaudit.runs.machine import usable_cores
from envaudit.stacks.doctor import examine


def doctor_command(request: Request) -> int:
    items, lines = examine(request.values.get("base"), usable_cores()), []
    for item in items:
        lines.append(f"{item.name:13} {'ok' if item.ok else 'no':3} {item.detail}")
        if item.remedy:
            lines.append(f"{'':18}{item.remedy}")
    request.report({"schema": 1, "items": list(map(asdict, items))}, "\n".join(lines))
    return 0

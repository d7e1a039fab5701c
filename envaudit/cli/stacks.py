"""The `doctor` and `images` commands."""

from functools import partial

from envaudit.cli.output import say, show
from envaudit.cli.request import Request
from envaudit.core.codec import to_json
from envaudit.core.text import counted
from envaudit.core.threads import together
from envaudit.runs.machine import usable_cores
from envaudit.stacks.docker.engine import connect
from envaudit.stacks.docker.images import ImageBuilder, our_images, prune
from envaudit.stacks.doctor import examine
from envaudit.stacks.spec import DEFAULT_FAMILIES, parse_stack


def doctor_command(request: Request) -> int:
    items = examine(request.values.get("base"), usable_cores())
    lines = []
    for item in items:
        lines.append(f"{item.name:13} {'ok' if item.ok else 'no':3} {item.detail}")
        if item.remedy:
            lines.append(f"{'':18}{item.remedy}")
    request.report({"schema": 1, "items": to_json(items)}, "\n".join(lines))
    return 0


def build_command(request: Request, stacks: list[str] | None) -> int:
    named = [*(stacks or ()), *request.given.get("stack", ())]
    specs = [parse_stack(text) for text in named or request.values.get("stack") or DEFAULT_FAMILIES]
    builder = ImageBuilder(request.values.get("base"), say)
    built = together([partial(builder.image, spec) for spec in specs])
    images = [{"stack": spec.name, **to_json(image)} for spec, image in zip(specs, built, strict=True)]
    request.report({"schema": 1, "images": images}, "\n".join(f"{image['stack']}  {image['tag']}" for image in images))
    return 0


def list_command(request: Request) -> int:
    entries = our_images(connect())
    lines = []
    width = max((len(entry.tag) for entry in entries), default=0)
    for entry in entries:
        state = "current" if entry.current else "prunable"
        lines.append(f"{entry.tag:{width}}  {entry.size_bytes / 1e6:6,.0f} MB  {state:8}  {entry.family}".rstrip())
    summary = "\n".join(lines) or "There are no images yet; `envaudit images build` makes them."
    request.report({"schema": 1, "images": to_json(entries)}, summary)
    return 0


def prune_command(request: Request) -> int:
    removed = prune(connect(), request.own.everything, say)
    show("\n".join([*removed, f"Removed {counted(len(removed), 'image')}."]))
    return 0

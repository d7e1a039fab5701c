"""The `images` commands."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

from envaudit.cli.config import load_config
from envaudit.cli.output import say, show
from envaudit.core.text import counted
from envaudit.core.threads import together
from envaudit.stacks.docker.engine import connect
from envaudit.stacks.docker.inventory import our_images, prune
from envaudit.stacks.docker.runtime import DockerRuntime
from envaudit.stacks.families import DEFAULT_FAMILIES
from envaudit.stacks.spec import parse_stack


def build_command(stacks: list[str], base: str | None, as_json: bool) -> None:
    config = load_config(Path.cwd())
    specs = [parse_stack(text) for text in stacks or config.get("stack") or DEFAULT_FAMILIES]
    runtime = DockerRuntime(base or config.get("base"), say)
    built = together([partial(runtime.image, spec) for spec in specs])
    images = [{"stack": spec.name, **asdict(image)} for spec, image in zip(specs, built, strict=True)]
    text = "\n".join(f"{image['stack']}  {image['tag']}" for image in images)
    show(json.dumps({"schema": 1, "images": images}, indent=1) if as_json else text)


def list_command(as_json: bool) -> None:
    entries = our_images(connect())
    if as_json:
        show(json.dumps({"schema": 1, "images": list(map(asdict, entries))}, indent=1))
        return
    width = max((len(entry.tag) for entry in entries), default=0)
    for entry in entries:
        state = "current" if entry.current else "prunable"
        show(f"{entry.tag:{width}}  {entry.size_bytes / 1e6:6,.0f} MB  {state:8}  {entry.family}".rstrip())
    if not entries:
        show("There are no images yet; `envaudit images build` makes them.")


def prune_command(everything: bool) -> None:
    removed = prune(connect(), everything, say)
    show("\n".join([*removed, f"Removed {counted(len(removed), 'image')}."]))

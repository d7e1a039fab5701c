"""The `images` commands."""

import json
from dataclasses import asdict
from pathlib import Path

import typer

from envaudit.cli.config import load_config
from envaudit.core.text import counted
from envaudit.stacks.docker.engine import connect
from envaudit.stacks.docker.inventory import our_images, prune
from envaudit.stacks.docker.runtime import DockerRuntime
from envaudit.stacks.families import DEFAULT_FAMILIES
from envaudit.stacks.spec import parse_stack


def _say(line: str) -> None:
    typer.echo(line, err=True)


def build_command(stacks: list[str], base: str | None, as_json: bool) -> None:
    config = load_config(Path.cwd())
    specs = [parse_stack(text) for text in stacks or config.get("stack") or DEFAULT_FAMILIES]
    runtime = DockerRuntime(base or config.get("base"), _say)
    images = [{"stack": spec.name, **asdict(runtime.image(spec))} for spec in specs]
    text = "\n".join(f"{image['stack']}  {image['tag']}" for image in images)
    typer.echo(json.dumps({"schema": 1, "images": images}, indent=1) if as_json else text)


def list_command(as_json: bool) -> None:
    entries = our_images(connect())
    if as_json:
        typer.echo(json.dumps({"schema": 1, "images": list(map(asdict, entries))}, indent=1))
        return
    width = max((len(entry.tag) for entry in entries), default=0)
    for entry in entries:
        state = "current" if entry.current else "prunable"
        typer.echo(f"{entry.tag:{width}}  {entry.size_bytes / 1e6:6,.0f} MB  {state:8}  {entry.family}".rstrip())
    if not entries:
        typer.echo("There are no images yet; `envaudit images build` makes them.")


def prune_command(everything: bool) -> None:
    removed = prune(connect(), everything, _say)
    typer.echo("\n".join([*removed, f"Removed {counted(len(removed), 'image')}."]))

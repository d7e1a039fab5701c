"""The `init` and `comment` commands."""

from pathlib import Path

from envaudit.ci.comment import post_comment
from envaudit.ci.starting import InitOptions, start
from envaudit.cli.output import say, show
from envaudit.cli.request import Request, load_config
from envaudit.core.errors import UsageError
from envaudit.stacks.spec import bracketed


def init_command(request: Request) -> int:
    config = load_config(Path.cwd())
    has_config = bool(config.top or config.tables) or config.file == "envaudit.toml"
    if has_config and (given := request.given.keys() - {"source"}):
        raise UsageError(f"{config.file} has settings already, and is left alone; put {min(given)} there")
    # The workflows run `history`, so its own table counts.
    values = {**request.values, **config.tables.get("history", {}), "runtime": "venv"}
    extras = bracketed(request.own.extras or values.get("extras", ()))
    written = start(InitOptions.from_json(values), extras, has_config, say)
    show("\n".join(f"Wrote {path}" for path in written) or "The files are there already.")
    show("Commit them. For the site, choose GitHub Actions as the source under Settings, Pages.")
    return 0


def comment_command(request: Request, folder: str) -> int:
    show(post_comment(Path(folder).expanduser()))
    return 0

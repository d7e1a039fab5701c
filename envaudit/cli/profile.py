"""The `profile` command."""

import json
from pathlib import Path
from typing import Any

from envaudit.cli.config import settings_of
from envaudit.cli.output import say, show
from envaudit.core.files import write_atomically
from envaudit.profiling.runner import ProfileOptions, profile
from envaudit.report.profile import summarise_profile


def profile_command(parameters: dict[str, Any]) -> None:
    out, parameters["targets"] = parameters.pop("out"), [parameters.pop("target")]
    settings = settings_of(parameters)
    result = profile(ProfileOptions.from_json(settings), say)
    text = json.dumps(result.to_json(), indent=1, allow_nan=False)
    if out:
        write_atomically(Path(out).expanduser() / "profile.json", text + "\n")
    show(text if settings.get("json") else summarise_profile(result))

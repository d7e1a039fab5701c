"""The `profile` command."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from envaudit.cli.config import settings_of
from envaudit.cli.output import say, show
from envaudit.profiling.runner import ProfileOptions, profile
from envaudit.report.profile import summarise_profile
from envaudit.store.claim import claim
from envaudit.store.kinds import PROFILE, PROFILE_FILES


def profile_command(parameters: dict[str, Any]) -> None:
    out, parameters["targets"] = parameters.pop("out"), [parameters.pop("target")]
    settings = settings_of(parameters)
    with ExitStack() as cleanup:
        held = cleanup.enter_context(claim(Path(out).expanduser(), PROFILE_FILES)) if out else None
        result = profile(ProfileOptions.from_json(settings), say)
        text = json.dumps(result.to_json(), indent=1, allow_nan=False)
        if held is not None:
            held.write(PROFILE, text + "\n")
    show(text if settings.get("json") else summarise_profile(result))

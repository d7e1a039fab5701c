"""The `profile` command."""

import json
from contextlib import nullcontext

from envaudit.cli.output import say
from envaudit.cli.request import Request
from envaudit.profiling.runner import ProfileOptions, profile, summarise_profile
from envaudit.runs.claim import claim
from envaudit.runs.folder import PROFILE, PROFILE_FILES
from envaudit.runs.scrubbing import scrubbed_json


def profile_command(request: Request) -> int:
    with claim(request.out, PROFILE_FILES) if request.out else nullcontext() as held:
        result = profile(ProfileOptions.from_json(request.values), say)
        text = scrubbed_json(json.dumps(result.to_json(), indent=1, allow_nan=False))
        if held is not None:
            held.write(PROFILE, text + "\n")
    request.report(text, summarise_profile(result))
    return 0

"""What a comparison records about its sides, its machine and its terms."""

from typing import Any

from envaudit import __version__
from envaudit.compare.options import CompareOptions
from envaudit.core import protocol
from envaudit.core.text import now
from envaudit.runs.machine import describe_machine


def comparison_meta(options: CompareOptions, old: dict[str, Any], new: dict[str, Any], **more: Any) -> dict[str, Any]:
    """`old` and `new` each hold a name, a runtime, Python's version and the packages."""
    return {
        "envaudit": __version__,
        "source": "stacks",
        "started": now(),
        "finished": None,
        "old": old,
        "new": new,
        "packages": package_changes(old, new),
        "machine": describe_machine(),
        "protocol": {
            "version": protocol.VERSION,
            "costs": options.measures_costs,
            "least_effect_percent": options.least_effect,
            "policy": options.policy,
            "imports": list(options.imports),
            "path": list(options.path),
            "ignored": list(options.leniency.ignored),
            "tolerance": options.tolerance,
        },
        **more,
    }


def package_changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, list[str | None]]:
    """The version on each side of whatever differs; null where a side lacks it."""
    before, after = ({"python": side["python"], **side["packages"]} for side in (old, new))
    return {
        name: [before.get(name), after.get(name)]
        for name in sorted({*before, *after})
        if before.get(name) != after.get(name)
    }

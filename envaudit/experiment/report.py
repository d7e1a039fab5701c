"""An experiment's report as a person reads it."""

from envaudit.core.text import counted, one_line
from envaudit.experiment.results import Experiment, Figure
from envaudit.render.text import aligned, escaped, section

_TITLES = {"return": "Return", "success": "Success rate"}


def figure(found: Figure, metric: str, sign: str = "") -> str:
    if found.value is None or found.low is None or found.high is None:
        return str(found.missing)
    form = f"{sign}.4g" if max(-found.low, found.high) < 1e4 else f"{sign},.0f"
    if metric == "success":
        form = f"{sign}.1%"
    return f"{found.value:{form}} ({found.low:{form}} to {found.high:{form}})"


def metrics(experiment: Experiment) -> list[str]:
    """Those that were recorded; the one that counts comes first."""
    known = [name for name in _TITLES if any(arm.figures[name].value is not None for arm in experiment.arms)]
    return list(dict.fromkeys([experiment.meta.metric, *known]))


def arms_table(experiment: Experiment) -> list[list[str]]:
    rows = [["Arm", *_TITLES.values(), "Actions an episode"]]
    for arm in experiment.arms:
        actions = arm.figures["actions"]
        mean = str(actions.missing) if actions.value is None else f"{actions.value:,.1f}"
        rows.append([arm.name, *(figure(arm.figures[name], name) for name in _TITLES), mean])
    return rows


def contrasts_table(experiment: Experiment) -> list[list[str]]:
    rows = [[f"Against {experiment.meta.baseline}", "Metric", "Verdict", "Difference", "p", "Margin"]]
    for name in metrics(experiment):
        margin = experiment.meta.margin_of(name)
        form = "g" if name == "return" else ".1%"
        within = "none" if margin is None else f"{margin:{form}}"
        for arm in experiment.arms[1:]:
            found = arm.contrasts[name]
            p_value = "none" if found.p_value is None else f"{found.p_value:.2g}"
            rows.append([arm.name, name, found.verdict.value, figure(found.difference, name, "+"), p_value, within])
    return rows


def remarks(experiment: Experiment) -> list[str]:
    found = ((arm.name, name, arm.contrasts[name]) for name in metrics(experiment) for arm in experiment.arms[1:])
    reasons = [f"{arm}, {name}: {contrast.reason}" for arm, name, contrast in found if contrast.reason]
    lines = [*experiment.meta.remarks, *reasons, *experiment.obstacles[:10]]
    if not experiment.meta.planned:
        lines.append("Without a plan, an episode that every arm lacks cannot be noticed")
    return list(map(one_line, lines))


def differing(experiment: Experiment) -> list[str]:
    """What is known to set each arm apart."""
    facts = {}
    for arm in experiment.arms:
        source, stack = arm.source, arm.source.stack or {}
        own = {"commit": source.commit, "patch": source.patch, "chunk length": source.chunk_length}
        facts[arm.name] = {**own, "runtime": stack.get("runtime"), "python": stack.get("python")}
        facts[arm.name].update(stack.get("packages", {}))
    known = dict.fromkeys(name for own in facts.values() for name in own)
    if not (names := [name for name in known if len({str(own.get(name)) for own in facts.values()}) > 1]):
        return []
    return [
        one_line(f"{arm}: {', '.join(f'{name} {str(own.get(name) or None)[:12]}' for name in names)}", 300)
        for arm, own in facts.items()
    ]


def scope(experiment: Experiment) -> str:
    meta = experiment.meta
    several = f"; those of differences {100 * meta.confidence_of_each:.4g}%" if len(experiment.arms) > 2 else ""
    return (
        f"{counted(meta.pairs, 'paired episode')} in each arm. The {meta.metric} decides, and higher is better. "
        f"Intervals are {meta.confidence:.0%}{several}."
    )


def summarise_experiment(experiment: Experiment) -> str:
    tables = ("\n".join(aligned(table(experiment))) for table in (arms_table, contrasts_table))
    lists = section("What differs", differing(experiment)), section("Remarks", remarks(experiment))
    return "\n\n".join(filter(None, [*tables, *lists, scope(experiment)]))


def markdown_of_experiment(experiment: Experiment) -> str:
    blocks = [f"## envaudit experiment: {escaped(experiment.meta.name)}", escaped(scope(experiment))]
    for head, *rows in (contrasts_table(experiment), arms_table(experiment)):
        lines = [f"| {' | '.join(map(escaped, row))} |" for row in (head, *rows)]
        blocks.append("\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]]))
    for heading, items in (("What differs", differing(experiment)), ("Remarks", remarks(experiment))):
        if items:
            blocks += [f"### {heading}", "\n".join(f"- {escaped(item)}" for item in items)]
    return "\n\n".join(blocks) + "\n"

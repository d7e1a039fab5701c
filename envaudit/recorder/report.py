"""A recording as a person reads it."""

from typing import Any

from envaudit.core.text import counted
from envaudit.recorder.results import Clip, Recording
from envaudit.render.text import aligned, section


def score(found: dict[str, Any]) -> str:
    return f"{found['value']:,.6g}" if "value" in found else str(found["missing"])


def table(recording: Recording) -> list[list[str]]:
    best = f"Best {recording.meta['scoring']['best']}, total"
    rows = [["Game", "Steps", "Episodes", "Mean return", best, "Badness"]]
    for name, game in recording.games.items():
        scores = (score(game[key]) for key in ("mean_return", "best_total", "badness"))
        rows.append([name, f"{game['steps']:,}", f"{game['episodes']:,}", *scores])
    return rows


def overall(recording: Recording) -> str:
    badness = recording.badness
    return f"Badness, as a geometric mean: {score(badness)}" + (
        f" ({badness['detail']})" if "detail" in badness else ""
    )


def describe_video(recording: Recording) -> str:
    video = recording.video
    pace = counted(video["late_frames"], "late frame") if recording.meta["realtime"] else "in step with the simulation"
    device = {"numpy": "with numpy on the CPU", "cpu": "with torch on the CPU"}.get(video["device"])
    return (
        f"{video['frames'] / video['fps']:g} s, {video['width']}x{video['height']} at {video['fps']} frames a second, "
        f"{pace}. Tiled {device or 'with torch on ' + video['device']}, encoded by {video['encoder']}."
    )


def summarise_recording(recording: Recording) -> str:
    refused = [f"{name}: {reason}" for name, reason in recording.video["refused_encoders"].items()]
    refused += [f"torch: {reason}" for reason in filter(None, [recording.video.get("refused_device")])]
    blocks = [
        "\n".join([*aligned(table(recording)), overall(recording)]),
        section("Stopped early", [f"{name}: {reason}" for name, reason in recording.failures.items()]),
        section("These failed their trial", refused),
        f"{describe_video(recording)}\nVideo: {recording.folder / recording.video['file']}",
    ]
    return "\n\n".join(filter(None, blocks))


def describe_clip(clip: Clip) -> str:
    return (
        f"Left: {clip.sides[0]}. Right: {clip.sides[1]}. With seed {clip.seed}, {clip.field} differs at step "
        f"{clip.step}, which is marked from {clip.marked_frame / clip.fps:.1f} s."
    )

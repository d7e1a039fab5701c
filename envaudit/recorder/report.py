"""A recording as a person reads it."""

from envaudit.core.text import counted
from envaudit.recorder.library.summary import Score
from envaudit.recorder.results import Clip, Recording
from envaudit.render.text import aligned, section


def score(found: Score) -> str:
    return str(found.missing) if found.value is None else f"{found.value:,.6g}"


def table(recording: Recording) -> list[list[str]]:
    best = f"Best {recording.meta['scoring']['best']}, total"
    rows = [["Game", "Steps", "Episodes", "Mean return", best, "Badness"]]
    for name, game in recording.games.items():
        scores = map(score, (game.mean_return, game.best_total, game.badness))
        rows.append([name, f"{game.steps:,}", f"{game.episodes:,}", *scores])
    return rows


def overall(recording: Recording) -> str:
    detail = f" ({recording.badness.detail})" if recording.badness.detail else ""
    return f"Badness, as a geometric mean: {score(recording.badness)}{detail}"


def describe_video(recording: Recording) -> str:
    video = recording.video
    pace = counted(video.late_frames, "late frame") if recording.meta["realtime"] else "in step with the simulation"
    device = {"numpy": "with numpy on the CPU", "cpu": "with torch on the CPU"}.get(video.device)
    return (
        f"{video.frames / video.fps:g} s, {video.width}x{video.height} at {video.fps} frames a second, "
        f"{pace}. Tiled {device or 'with torch on ' + video.device}, encoded by {video.encoder}."
    )


def summarise_recording(recording: Recording) -> str:
    refused = [f"{name}: {reason}" for name, reason in recording.video.refused_encoders.items()]
    if recording.video.refused_device:
        refused.append(f"torch: {recording.video.refused_device}")
    blocks = [
        "\n".join([*aligned(table(recording)), overall(recording)]),
        section("Stopped early", [f"{name}: {reason}" for name, reason in recording.failures.items()]),
        section("These failed their trial", refused),
        f"{describe_video(recording)}\nVideo: {recording.folder / recording.video.file}",
    ]
    return "\n\n".join(filter(None, blocks))


def describe_clip(clip: Clip) -> str:
    return (
        f"Left: {clip.sides[0]}. Right: {clip.sides[1]}. With seed {clip.seed}, {clip.field} differs at step "
        f"{clip.step}, which is marked from {clip.marked_frame / clip.fps:.1f} s."
    )

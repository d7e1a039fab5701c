"""Named sets of environments, with the settings that they are played under."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

_GAMES = """
    Adventure AirRaid Alien Amidar Assault Asterix Asteroids Atlantis BankHeist BattleZone BeamRider Berzerk
    Bowling Boxing Breakout Carnival Centipede ChopperCommand CrazyClimber Defender DemonAttack DoubleDunk
    ElevatorAction Enduro FishingDerby Freeway Frostbite Gopher Gravitar Hero IceHockey Jamesbond JourneyEscape
    Kangaroo KeystoneKapers KingKong Krull KungFuMaster MontezumaRevenge MsPacman NameThisGame Phoenix Pitfall Pong
    Pooyan PrivateEye Qbert Riverraid RoadRunner Robotank Seaquest Skiing Solaris SpaceInvaders StarGunner Tennis
    TimePilot Tutankham UpNDown Venture VideoPinball WizardOfWor YarsRevenge Zaxxon
"""
ATARI_64 = tuple(f"ALE/{game}-v5" for game in _GAMES.split())


@dataclass(frozen=True)
class Preset:
    targets: tuple[str, ...]
    kwargs: dict[str, Any]
    steps_per_second: int


PRESETS = {
    # One step is one frame of the console, so the games run at their own speed.
    "atari64": Preset(ATARI_64, {"frameskip": 1, "repeat_action_probability": 0.0, "full_action_space": True}, 60)
}

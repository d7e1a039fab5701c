"""The grid recorder, for a training loop of your own. The names here are public. It needs numpy and an ffmpeg."""

from envaudit.recorder.library.grid import GridRecorder
from envaudit.recorder.library.logger import EpisodeLogger, Shaping
from envaudit.recorder.library.summary import Scoring
from envaudit.recorder.library.tiling import Layout, Tiler, fit_layout

__all__ = ["ATARI_64", "EpisodeLogger", "GridRecorder", "Layout", "Scoring", "Shaping", "Tiler", "fit_layout"]

_GAMES = """
    Adventure AirRaid Alien Amidar Assault Asterix Asteroids Atlantis BankHeist BattleZone BeamRider Berzerk
    Bowling Boxing Breakout Carnival Centipede ChopperCommand CrazyClimber Defender DemonAttack DoubleDunk
    ElevatorAction Enduro FishingDerby Freeway Frostbite Gopher Gravitar Hero IceHockey Jamesbond JourneyEscape
    Kangaroo KeystoneKapers KingKong Krull KungFuMaster MontezumaRevenge MsPacman NameThisGame Phoenix Pitfall Pong
    Pooyan PrivateEye Qbert Riverraid RoadRunner Robotank Seaquest Skiing Solaris SpaceInvaders StarGunner Tennis
    TimePilot Tutankham UpNDown Venture VideoPinball WizardOfWor YarsRevenge Zaxxon
"""
ATARI_64 = tuple(f"ALE/{game}-v5" for game in _GAMES.split())

"""What patched code calls. The names here are public. Each module needs only the standard library."""

from envaudit.hooks.chunks import first_actions, first_tokens
from envaudit.hooks.evidence import is_recorded, record_episode

__all__ = ["first_actions", "first_tokens", "is_recorded", "record_episode"]

"""Tells rounding from a change. `rounding` is a verdict only where the last digits are shown to explain the gap."""

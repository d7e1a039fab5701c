"""Canonical encoding, trajectories and their differences. Needs numpy, Python 3.9 onward."""

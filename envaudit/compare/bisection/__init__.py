"""Finds the package, release or commit that made a change."""

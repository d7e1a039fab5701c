"""Holds a rewrite of an environment against the original, across APIs."""

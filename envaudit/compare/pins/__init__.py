"""Behaviour stored in a small file, and checked against it."""

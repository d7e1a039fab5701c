"""Fixes every source of chance, so that one at a time can be varied."""

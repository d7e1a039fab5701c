"""Replaces each source of chance by one that gives chosen values. Only a diagnosis runs under these."""

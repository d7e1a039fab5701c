"""A command's folder: its files, and the claim on it."""

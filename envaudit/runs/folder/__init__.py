"""A command's folder: the claim on it, and its log."""

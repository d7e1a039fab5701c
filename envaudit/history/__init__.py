"""Many releases or commits in one batch, and their export to asv."""

"""The host's side of `record`: a grid in a stack, and side-by-side clips of what a run found."""

"""The Docker runtime: images of stacks, and warm containers that run their workers."""

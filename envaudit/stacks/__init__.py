"""Stacks: their locks, the runtimes that build them, and the pool that runs phases in them."""

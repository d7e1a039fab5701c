"""Trajectories as RLlib's sample batches: reading, writing and mixing them. Like the worker, this enters stacks."""

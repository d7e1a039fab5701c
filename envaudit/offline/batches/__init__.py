"""Trajectories as RLlib's sample batches: reading, writing and mixing them. This enters stacks."""

"""The grid video and its logs, as a training loop uses them. This enters stacks."""

"""What the calls of an environment cost: their time, and their number of instructions."""

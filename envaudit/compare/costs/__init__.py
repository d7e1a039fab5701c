"""Whether a cost differs between two stacks, and why."""

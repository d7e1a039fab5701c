"""Between two stacks, runs or pins: whether behaviour or costs changed, and what did it."""

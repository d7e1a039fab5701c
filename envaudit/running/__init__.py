"""What every command that runs environments shares: settings, stacks, their targets, and rollouts in them."""

"""Short scripts that show a finding, and need only the environment's own packages."""

"""An experiment's jobs, which run beside the environment."""

"""The audit's jobs, which run beside the environment."""

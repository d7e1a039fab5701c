"""The jobs of the `data` commands, which run beside the environment."""

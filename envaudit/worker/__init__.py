"""What runs inside a stack: API adapters, the rollout loop, the phases and their supervision."""

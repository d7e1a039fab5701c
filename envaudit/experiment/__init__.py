"""Paired-seed experiments, and the instrumented worktrees that their arms can run in."""

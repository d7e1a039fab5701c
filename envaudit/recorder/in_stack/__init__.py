"""The processes that step environments for the grid recorder."""

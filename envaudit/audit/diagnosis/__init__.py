"""Finds the cause of a finding by experiment. Nothing here runs for a healthy environment."""

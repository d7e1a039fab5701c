"""The search for states that random play does not reach."""

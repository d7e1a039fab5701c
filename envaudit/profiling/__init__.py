"""Where an environment's time goes, and which functions gained time between two stacks."""

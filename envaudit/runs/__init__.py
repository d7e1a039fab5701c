"""What every command that runs environments shares: its session, executors, shards, reuse and folder."""

"""The processes of a worker: its guardian, the warm parent, and the child of each job with its limits."""

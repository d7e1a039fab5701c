"""The processes of a worker: the warm parent, and the child of each job with its limits."""

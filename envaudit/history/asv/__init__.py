"""asv's view of a history: its benchmarks, its repository, its config and its result files. All are derived."""

"""One module a phase. Each has `run(job, body, journal)`."""

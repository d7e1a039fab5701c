"""Training: TensorBoard logs of any framework, the checks on them, and a benchmark that trains for real."""

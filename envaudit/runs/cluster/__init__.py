"""The executor that spreads a run over the nodes of a Ray cluster."""

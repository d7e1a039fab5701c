"""Results in the shapes of Isaac Lab's benchmark backends, for the dashboards that read those."""

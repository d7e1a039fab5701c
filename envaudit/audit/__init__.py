"""The audit: which phases run on which targets, and what their results mean."""

"""Joins the shards of an audit, a comparison or a history."""

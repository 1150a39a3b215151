"""Indexes and results: their columns, shards, commits and plans."""

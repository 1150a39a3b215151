"""Comparing two models, or two nights."""

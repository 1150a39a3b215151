"""Locations, sources, label files, tables and model files."""

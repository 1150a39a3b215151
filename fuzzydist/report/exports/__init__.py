"""Choosing the part of a table to export, and writing it."""

"""The files in which users give labels, votes and class orders."""

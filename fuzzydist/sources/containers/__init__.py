"""The kinds of file that hold images."""

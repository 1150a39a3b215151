"""Where images come from, and how they are listed and read."""

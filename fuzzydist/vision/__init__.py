"""From bytes to pixels to descriptors."""

"""A model in memory, which tags and explains images in the calling process."""

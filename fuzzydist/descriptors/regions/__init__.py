"""The ways to reduce an image's patches to 16 regions, each with a box."""

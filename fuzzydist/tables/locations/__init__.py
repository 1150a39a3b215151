"""Where each image is: which have moved, which are gone, and which are only out of reach."""

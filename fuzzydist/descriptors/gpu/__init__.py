"""Running a network on a GPU, in batches. Nothing here needs Ray."""

"""The formats of annotations. Each reads one file, and knows nothing of where the images are."""

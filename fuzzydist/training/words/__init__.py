"""Classes from words: a teacher labels a sample of the images, and these become examples."""

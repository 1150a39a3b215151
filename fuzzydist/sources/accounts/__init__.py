"""What became of each annotation, split, column and file that a reader of labels was given."""

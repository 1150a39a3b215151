"""What a page needs of a model's training: its labels, its examples, and the commands that train it again."""

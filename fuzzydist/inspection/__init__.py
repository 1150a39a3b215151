"""What is wrong with a collection or a training set, from its indexes alone and with no model."""

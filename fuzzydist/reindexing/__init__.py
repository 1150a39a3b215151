"""Taking an index to another recipe: a staged copy is described, and then replaces it in one commit."""

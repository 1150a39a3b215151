"""The parts of the Delta protocol that deltalake reads, but cannot write."""

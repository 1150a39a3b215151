"""The jobs, and the only code that imports Ray."""

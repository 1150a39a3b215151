"""The ways to fit, score and explain a class."""

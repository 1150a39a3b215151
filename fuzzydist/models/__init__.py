"""The stored model, its id and its versions."""

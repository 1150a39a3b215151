"""The text side of a text-image network, for `--words` and `search --text`."""

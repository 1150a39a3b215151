"""Pictures, drawn as PNG files."""

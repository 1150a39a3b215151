"""Keywords, as photo managers keep them in sidecars and inside images."""

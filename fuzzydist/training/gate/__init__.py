"""Whether a training's model goes live: it must be no worse than the live one, and not rolled back."""

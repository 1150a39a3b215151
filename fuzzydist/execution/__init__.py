"""Running work on Ray. No other package imports it."""

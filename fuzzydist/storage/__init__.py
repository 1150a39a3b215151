"""Locations, and the disk or S3 behind them."""

"""Describing images on GPUs: CPU tasks decode and feed one actor on each GPU."""

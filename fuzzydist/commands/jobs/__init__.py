"""What `run` and `submit` add to the steps: job files, dry runs and run records."""

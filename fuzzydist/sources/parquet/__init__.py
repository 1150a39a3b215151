"""Reading users' Parquet files within limits."""

"""The largest image that is read. Both limits leave room for a 200-megapixel photo."""

MAX_PIXELS = 250_000_000
MAX_BYTES = 1_000_000_000

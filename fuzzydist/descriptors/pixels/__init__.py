"""The steps of `decode`: reading each format, scaling deep samples to 8 bits, and staying within memory."""

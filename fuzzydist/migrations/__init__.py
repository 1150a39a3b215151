"""The only code that knows an earlier format. It gives plain values and Arrow rows, in today's shape."""

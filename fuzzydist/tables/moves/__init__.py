"""Images that move: recognising their bytes, noting which rows are gone, and removing those."""

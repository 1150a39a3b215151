"""Getting tags out: as a table, as keywords in sidecars, or as folders of links."""

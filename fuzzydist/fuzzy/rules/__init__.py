"""Boosted fuzzy rules (Korytkowski et al., 2016)."""

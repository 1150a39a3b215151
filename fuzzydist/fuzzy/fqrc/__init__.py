"""The fuzzy qualitative rank classifier, FQRC (Lim et al., 2014)."""

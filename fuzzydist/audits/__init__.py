"""Audits: a person checks a random sample of the results, which gives the precision on the whole collection."""

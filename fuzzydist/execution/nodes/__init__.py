"""The nodes of a cluster: what they offer, and whether they have the packages that a job needs."""

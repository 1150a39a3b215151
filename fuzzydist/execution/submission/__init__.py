"""A job that is sent to a cluster: the Ray Jobs API, and the check of its folders."""

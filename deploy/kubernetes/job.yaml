train: s3://photos/examples
input: s3://photos/incoming
out: s3://photos/tags
max_failed: 1%
max_drift: 50%
# An autoscaler that is starting a node is waited for in any case.
worker_wait: 120

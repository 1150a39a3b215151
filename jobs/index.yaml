# yaml-language-server: $schema=job.schema.json
# Index a large collection, for later training, classifying and search. Run it again to take in what has changed.
#   IMAGES=s3://photos/archive OUT=s3://photos/tags fuzzydist run jobs/index.yaml
input: ${IMAGES}
out: ${OUT}
prune: true
max_failed: 1%

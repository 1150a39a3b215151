# yaml-language-server: $schema=job.schema.json
# Classify what is new with one version of a model, whatever is trained meanwhile. `fuzzydist status MODEL` lists them.
#   MODEL=s3://photos/trial/model MODEL_ID=... IMAGES=s3://photos/incoming OUT=s3://photos/tags \
#     fuzzydist submit jobs/nightly.yaml --address http://HEAD:8265
model: ${MODEL}@${MODEL_ID}
input: ${IMAGES}
out: ${OUT}
prune: true
max_failed: 1%
max_drift: ${MAX_DRIFT:-50%}

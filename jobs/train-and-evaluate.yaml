# yaml-language-server: $schema=job.schema.json
# Train on one folder per class, and score other labelled images. The second command gives the accuracy figures.
#   EXAMPLES=/data/train TEST=/data/test OUT=/data/trial fuzzydist run jobs/train-and-evaluate.yaml
#   fuzzydist evaluate /data/trial/results
train: ${EXAMPLES}
input: ${TEST}
out: ${OUT}
prune: true
max_failed: 0

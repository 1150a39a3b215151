# yaml-language-server: $schema=job.schema.json
# Boosted fuzzy rules on SIFT descriptors, as the paper prints them. It needs no neural network.
#   EXAMPLES=/data/train TEST=/data/test OUT=/data/sift fuzzydist run jobs/papers-sift.yaml
#   fuzzydist evaluate /data/sift/results
train: ${EXAMPLES}
input: ${TEST}
out: ${OUT}
descriptor: sift
method: rules
paper: true

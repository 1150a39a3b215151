# A head, two workers, an S3 server (SeaweedFS) and one job. PHOTOS holds examples/ (one folder per class) and
# incoming/. MINIO_PASSWORD is the secret key of the S3 user `fuzzydist`.
#   export PHOTOS=/data/photos RAY_AUTH_TOKEN=$(openssl rand -hex 32) MINIO_PASSWORD=$(openssl rand -hex 16)
#   docker compose --file deploy/compose.yaml run --rm job
name: fuzzydist

x-fuzzydist: &fuzzydist
  image: fuzzydist:0.1.0
  pull_policy: build
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true

x-node: &node
  <<: *fuzzydist
  shm_size: 1gb
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random string}
    AWS_ENDPOINT_URL: http://s3:9000
    AWS_DEFAULT_REGION: us-east-1
    AWS_ACCESS_KEY_ID: fuzzydist
    AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?set it to a long random string}
  volumes:
    - type: bind
      source: ${PHOTOS:?set it to a folder with examples and incoming}
      target: /photos
      read_only: true

services:
  s3:
    image: chrislusf/seaweedfs:4.18 # its conditional writes are atomic, which commits rely on
    entrypoint: [sh, -c]
    # The loop makes the bucket. Only S3 asks for a key, so the master, the filer and the volumes stay on loopback.
    # Without -master.peers=none, this release keeps two cores busy while it is idle.
    command:
      - >-
        ask() { echo "$$1" | weed shell -master=127.0.0.1:9333 2>/dev/null; };
        until ask s3.bucket.list | grep -qw tags; do ask "s3.bucket.create -name tags"; sleep 1; done &
        exec weed server -dir=/data -ip=127.0.0.1 -master.port=9333 -filer.port=8888 -volume.port=9340
        -master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=0
        -s3 -s3.ip.bind=0.0.0.0 -s3.port=9000 -s3.port.iceberg=0 -s3.iam=false
    environment:
      AWS_ACCESS_KEY_ID: fuzzydist
      AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?set it to a long random string}
    healthcheck:
      test: [CMD-SHELL, "echo s3.bucket.list | weed shell -master=127.0.0.1:9333 | grep -qw tags"]
      interval: 5s
      timeout: 20s
      start_period: 60s
    stop_grace_period: 1m
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["s3:/data"]

  head:
    <<: *node
    command: >-
      ray start --block --head --port=6379 --num-cpus=0 --object-store-memory=536870912
      --dashboard-host=0.0.0.0 --dashboard-port=8265 --metrics-export-port=8080
    ports: ["127.0.0.1:8265:8265"]
    healthcheck:
      test: [CMD, ray, job, list, "--address=http://127.0.0.1:8265"]
      interval: 10s
      timeout: 20s
      start_period: 60s
    depends_on:
      s3: {condition: service_healthy}

  worker:
    <<: *node
    command: ray start --block --address=head:6379 --num-cpus=2 --object-store-memory=536870912
    deploy:
      replicas: 2
    depends_on:
      head: {condition: service_healthy}

  job:
    <<: *fuzzydist
    command: fuzzydist submit /jobs/train-and-evaluate.yaml --address=http://head:8265
    environment:
      RAY_AUTH_MODE: token
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random string}
      EXAMPLES: /photos/examples
      TEST: /photos/incoming
      OUT: s3://tags/photos
    volumes: ["../jobs:/jobs:ro"]
    depends_on: [worker]

volumes:
  s3:

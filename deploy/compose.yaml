# A head, two workers, MinIO and one job. PHOTOS holds examples/ (one folder per class) and incoming/.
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
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_DEFAULT_REGION: us-east-1
    AWS_ACCESS_KEY_ID: fuzzydist
    AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?set it to a long random string}
  volumes:
    - type: bind
      source: ${PHOTOS:?set it to a folder with examples and incoming}
      target: /photos
      read_only: true

services:
  minio:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    entrypoint: [sh, -c]
    command: ["mkdir -p /data/tags && exec minio server /data --address 0.0.0.0:9000"]
    environment:
      MINIO_ROOT_USER: fuzzydist
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?set it to a long random string}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["minio:/data"]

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
    depends_on: [minio]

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
  minio:

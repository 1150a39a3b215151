# One image for the head, the workers and the client. From the repository's root:
#   docker build --file deploy/Dockerfile --tag fuzzydist:0.1.0 .
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY fuzzydist ./fuzzydist
RUN python -m venv /opt/fuzzydist \
    && /opt/fuzzydist/bin/pip install --no-cache-dir --constraint constraints.txt .
RUN install -D -m 644 "$(/opt/fuzzydist/bin/python -P -m fuzzydist.descriptors.dinov2_weights)" \
    /opt/fuzzydist/weights/model.safetensors

FROM python:3.11-slim-bookworm
# KubeRay's health probes may call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 fuzzydist
COPY --from=build /opt/fuzzydist /opt/fuzzydist
# Ray gives a head 15 minutes to start a job, which `submit --install-deps` may exceed.
ENV PATH=/opt/fuzzydist/bin:$PATH \
    FUZZYDIST_WEIGHTS=/opt/fuzzydist/weights \
    RAY_JOB_START_TIMEOUT_SECONDS=3600 \
    RAY_USAGE_STATS_ENABLED=0
USER 1000:1000
WORKDIR /home/fuzzydist
CMD ["fuzzydist", "--help"]

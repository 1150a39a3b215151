"""A real S3 server on loopback: MinIO, or moto where there is none."""

import itertools
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

KEY, SECRET = "fuzzydist-test", "fuzzydist-test-secret"
MINIO = shutil.which("minio")


def _own_ports():
    """Return this process's share of the ports, in random order.

    They lie above those of Ray's workers. SeaweedFS also listens 10,000 above each of its ports, and that must be
    below 32,768, where the ports begin that the kernel gives to any connection.
    """
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = range(20_000 + worker, 22_768, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
    return random.SystemRandom().sample(ports, len(ports))


_PORTS = itertools.cycle(_own_ports())


def free_port():
    """Return a port that no other test is about to use."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", next(_PORTS)))
            return probe.getsockname()[1]


def wait_until(condition, seconds=90, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return found


def aws_settings(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def s3_server(folder, port):
    assert MINIO or not os.environ.get("CI"), "CI runs the S3 tests against MinIO, which is not on PATH"
    command = (
        [MINIO, "server", str(folder), "--address", f"127.0.0.1:{port}", "--certs-dir", f"{folder}.certs"]
        if MINIO
        else [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    )
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    server = subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: _listens(port), what="the S3 server")
        yield
    finally:
        server.kill()
        server.wait()

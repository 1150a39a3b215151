"""`submit`, to the head, worker and S3 server of `deploy/compose.yaml`, run as plain processes.

The nodes have the dependencies but no fuzzydist, and the worker has no weights. The client has no S3 credentials.
"""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
import requests
import yaml

import fuzzydist
from fuzzydist import requirements
from fuzzydist.descriptors.dinov2_weights import weights_path
from fuzzydist.descriptors.registry import new_recipe
from fuzzydist.storage.location import storage
from fuzzydist.tables.runs import read_records
from fuzzydist.tables.table import Table
from tests.support.collections import collection, put, rows
from tests.support.commands import finish
from tests.support.deployment import (
    DEPLOY,
    ROOT,
    TOKEN,
    empty_wheel,
    environment,
    oldest_ray,
    program,
    ray_settings,
    replaced,
    running,
    service,
)
from tests.support.networks import onnx_file
from tests.support.pages import commands, examples
from tests.support.servers import free_port, wait_until

pytestmark = pytest.mark.ray

PASSWORD = "a-password-for-s3"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
CHEAP = "descriptor: orb\nsize: 32\n"
INSTALLS = sorted(Path(os.environ.get("FUZZYDIST_INSTALLS", os.devnull)).glob("[!.]*/bin"))  # made by .ci/install


class Deployment:
    def __init__(self, folder, stack):
        self.folder = folder
        self.nodes, self.client = environment(folder / "node", client=False), environment(folder / "pc", client=True)
        self.ports = ports = SimpleNamespace(**{name: free_port() for name in ("s3", "gcs", "http", "metrics")})
        self.url = f"http://127.0.0.1:{ports.http}"
        self.replacements = {
            "s3:9000": f"127.0.0.1:{ports.s3}",
            "=9000": f"={ports.s3}",
            **{port: free_port() for port in ("9333", "8888", "9340")},  # the S3 server's inner parts
            **dict.fromkeys(["head:8265", "fuzzydist-head-svc:8265"], f"127.0.0.1:{ports.http}"),
            "head:6379": f"127.0.0.1:{ports.gcs}",
            "=6379": f"={ports.gcs}",
            "=8265": f"={ports.http}",
            "=8080": f"={ports.metrics}",
            "0.0.0.0": "127.0.0.1",
            "/data": folder / "s3",
            "/photos/": f"{folder}/photos/",
            "/jobs": ROOT / "jobs",
            "/etc/fuzzydist": folder / "etc",
            "/opt/fuzzydist/bin": self.client,
        }
        self.variables = {"RAY_AUTH_TOKEN": TOKEN, "MINIO_PASSWORD": PASSWORD}
        self.common = stack.enter_context(ray_settings()) | {"HF_HUB_OFFLINE": "1", "AWS_EC2_METADATA_DISABLED": "true"}
        # A folder that the worker has its own, empty copy of, where this user may have a mount namespace.
        self.private = folder / "private"
        self.private.mkdir()
        self.hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(self.private)]
        if subprocess.run(f"{shlex.join(self.hide)} true", shell=True, capture_output=True).returncode:
            self.hide = []

    def service(self, name):
        return service(name, self.variables, self.replacements)

    def serve(self, name, *flags, prefix=(), **more):
        command, settings = self.service(name)
        path = {"PATH": os.pathsep.join([str(self.nodes), os.path.dirname(program("weed")), os.defpath])}
        if name != "s3":  # several nodes share this machine's ports
            command += [f"--dashboard-agent-listen-port={free_port()}", "--min-worker-port=0", "--max-worker-port=0"]
        if name == "worker":  # or it would build, and delete, a job's environment in the head's own folder
            command.append(f"--temp-dir={self.common['HOME']}/{uuid.uuid4().hex[:3]}")
        log = self.folder / f"{name}-{uuid.uuid4().hex[:4]}.log"
        return running([*prefix, *command, *flags], self.common | path | settings | more, log)

    def api(self, path):
        return requests.get(self.url + path, headers=BEARER, timeout=60).json()

    def node_count(self):
        with suppress(requests.RequestException, KeyError):
            return sum(node["state"] == "ALIVE" for node in self.api("/api/v0/nodes")["data"]["result"]["result"])
        return 0

    def start(self, command, **more):
        settings = self.common | {"PATH": f"{self.client}{os.pathsep}{os.defpath}"} | more
        settings = {name: value for name, value in settings.items() if value is not None}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=settings, cwd=self.common["HOME"], **pipes)

    def submit(self, text, *flags, **more):
        job = put(self.folder / f"{uuid.uuid4().hex[:6]}.yaml", text)
        return self.start(["fuzzydist", "submit", job, "--address", self.url, *flags], **more)


def bucket_is_made():
    with suppress(fuzzydist.FuzzydistError):
        return list(storage("s3://tags").children("s3://tags")) == []
    return False


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    with ExitStack() as stack:
        made = Deployment(tmp_path_factory.mktemp("deployed"), stack)
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in made.service("head")[1].items():
            if name.startswith("AWS_"):
                patch.setenv(name, value)
        (made.folder / "s3").mkdir()
        stack.enter_context(made.serve("s3"))
        wheels = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(made.folder)}
        weights = {"FUZZYDIST_WEIGHTS": str(weights_path().parent)}
        stack.enter_context(made.serve("head", RAY_metrics_report_interval_ms="1000", **weights, **wheels))
        wait_until(made.node_count, 180, what="the head")
        stack.enter_context(made.serve("worker", prefix=made.hide, **wheels))
        wait_until(lambda: made.node_count() == 2, what="the worker")
        wait_until(bucket_is_made, what="the bucket")
        yield made


@pytest.fixture
def prefix(deployed):
    return f"s3://tags/{uuid.uuid4().hex[:8]}"


def the_error(done):
    """Return the one line that says what went wrong."""
    [line] = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    return line


def test_the_compose_job_runs_on_a_stock_cluster_and_leaves_no_secret(deployed):
    collection(deployed.folder / "photos" / "examples", 4, ["red", "blue"])
    collection(deployed.folder / "photos" / "incoming", 2, ["red", "blue"], first=10)
    command, settings = deployed.service("job")
    elsewhere = f"http://127.0.0.1:{free_port()}"  # --address wins over it
    done = finish(deployed.start(command, **settings, RAY_ADDRESS=elsewhere, AWS_SECRET_ACCESS_KEY="of-the-laptop"))
    assert "s3://tags/photos/results: 4 seen, 4 processed" in done.stderr
    assert len(rows("s3://tags/photos/results")) == 4
    job_id, status = done.stdout.strip().split(": ")
    assert status == "succeeded"
    recorded = json.dumps([deployed.api(f"/api/jobs/{job_id}"), deployed.api(f"/api/jobs/{job_id}/logs")])
    assert "--out=s3://tags/photos" in recorded
    assert not any(secret in recorded for secret in (TOKEN, PASSWORD, "of-the-laptop"))

    def counted():
        page = requests.get(f"http://127.0.0.1:{deployed.ports.metrics}/metrics", headers=BEARER, timeout=60).text
        found = re.findall(r'^ray_fuzzydist_images_processed_total\{.*step="(\w+)".*\} (\S+)$', page, re.MULTILINE)
        return {("index", "12.0"), ("classify", "4.0")} <= set(found)

    wait_until(counted, 30, "the counters on Ray's Prometheus endpoint")


@pytest.mark.stress
def test_a_network_on_the_client_is_carried_to_the_cluster(deployed, prefix):
    """The file is gone before the job starts. Its name is relative to the job file."""
    collection(f"{prefix}/in", 2)
    network = deployed.folder / "my networks" / "tuned.onnx"
    digest = new_recipe(onnx_file(network)).weights
    job = f"input: {prefix}/in\nout: {prefix}/out\ndescriptor: onnx:my networks/tuned.onnx\nmean: [0.5, 0.5, 0.5]\n"
    job_id = finish(deployed.submit(job, "--no-wait")).stdout.strip()
    network.unlink()
    wait_until(lambda: deployed.api(f"/api/jobs/{job_id}")["end_time"], what="the job")
    assert deployed.api(f"/api/jobs/{job_id}")["status"] == "SUCCEEDED", deployed.api(f"/api/jobs/{job_id}/logs")
    recipe = Table(f"{prefix}/out/index").recipe
    assert (recipe.weights, recipe.mean) == (digest, (0.5, 0.5, 0.5))
    assert [len(row["vector"]) for row in rows(f"{prefix}/out/index").values()] == [16] * 6


@pytest.mark.stress
def test_the_schedulers_commands_share_the_cluster(deployed, prefix):
    """The CronJob trains while the RayJob trains other classes. The timer and cron then find nothing to do."""
    kubernetes = DEPLOY / "kubernetes"
    odd = "it's $(a) `class`"
    for name in ("night", "first"):
        collection(f"{prefix}/{name}/examples", 4)
        collection(f"{prefix}/{name}/incoming", 1, first=10)
        text = (kubernetes / "job.yaml").read_text().replace("s3://photos", f"{prefix}/{name}")
        put(deployed.folder / {"night": "etc", "first": "head"}[name] / "job.yaml", text + CHEAP)
    nightly = deployed.folder / "etc" / "job.yaml"
    put(nightly, nightly.read_text() + f'drop: ["{odd}"]\nsource_labels: true\npaper: false\nseed: 0\n')
    pod = yaml.safe_load((kubernetes / "cronjob.yaml").read_text())["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    cron_job = deployed.start([replaced(word, deployed.replacements) for word in pod["containers"][0]["command"]])
    spec = yaml.safe_load((kubernetes / "rayjob.yaml").read_text())["spec"]
    runtime = yaml.safe_load(spec["runtimeEnvYAML"]) | {"py_modules": [str(ROOT / "fuzzydist")]}  # as the image has it
    entry = shlex.split(spec["entrypoint"].replace("/etc/fuzzydist", f"{deployed.folder}/head"))
    flags = ["--address", deployed.url, "--runtime-env-json", json.dumps(runtime)]
    ray_job = deployed.start(["ray", "job", "submit", *flags, "--", *entry])
    job_id = finish(cron_job).stdout.partition(":")[0]
    finish(ray_job)
    assert len(rows(f"{prefix}/night/tags/results")) == len(rows(f"{prefix}/first/tags/results")) == 3
    assert f"--drop={odd}" in shlex.split(deployed.api(f"/api/jobs/{job_id}")["entrypoint"])

    unit = re.search(r"^ExecStart=(.*)", (DEPLOY / "systemd" / "fuzzydist.service").read_text(), re.MULTILINE)[1]
    timer = deployed.start(shlex.split(replaced(unit, deployed.replacements)), RAY_API_SERVER_ADDRESS=deployed.url)
    put(deployed.folder / "etc" / "environment", f"RAY_API_SERVER_ADDRESS={deployed.url}\nRAY_AUTH_TOKEN={TOKEN}\n")
    line = (DEPLOY / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[5]
    cron = deployed.start(["sh", "-c", replaced(line, deployed.replacements)], RAY_AUTH_TOKEN=None)
    assert "3 seen, 0 processed" in finish(timer).stderr
    assert finish(cron).stdout == ""
    assert [(run.outcome, run.processed) for run in fuzzydist.status(f"{prefix}/night/tags").runs] == [
        ("done", 3),
        ("done", 0),
        ("done", 0),
    ]


@pytest.mark.stress
def test_the_commands_of_the_operations_manual_run(deployed):
    page, home = ROOT / "docs/operations.md", Path(deployed.common["HOME"])
    boto3.Session().client("s3").create_bucket(Bucket="photos")
    collection("s3://photos/examples", 4, ["red", "blue"])
    collection("s3://photos/incoming", 1, ["red", "blue"], first=10)
    [job] = examples(page, "yaml")
    put(home / "job.yaml", job + CHEAP)
    typed = {"HEAD:8265": f"127.0.0.1:{deployed.ports.http}", "=...": f"={TOKEN}", "--since 41": "--since 0"}
    script = replaced("\n".join(commands(page)), typed)
    settings = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    done = finish(deployed.start(["bash", "-ec", script], PATH=path, RAY_AUTH_TOKEN=None, **settings))
    assert "2 seen, 0 processed" in done.stderr
    assert len((home / "changes.jsonl").read_text().splitlines()) == 2


@pytest.mark.parametrize("installed", INSTALLS, ids=lambda folder: folder.parent.name)
def test_an_installed_package_runs_the_demo_reports_and_submits(deployed, prefix, installed):
    home = Path(deployed.common["HOME"])
    out = home / installed.parent.name
    settings = {"PATH": f"{installed}{os.pathsep}{os.defpath}", "FUZZYDIST_WEIGHTS": str(weights_path().parent)}
    assert "chequers.jpg" in finish(deployed.start(["fuzzydist", "demo", "--out", out], **settings)).stdout
    finish(deployed.start(["fuzzydist", "report", out / "results", "--out", out / "report.html"], **settings))
    assert "Download labels" in (out / "report.html").read_text()
    finish(deployed.submit(f"input: {collection(f'{prefix}/images', 1)}\nout: {prefix}/out\n{CHEAP}", **settings))
    assert len(rows(f"{prefix}/out/index")) == 3
    assert list((installed / "fuzzydist").resolve().parents[1].glob("lib/*/site-packages/fuzzydist/py.typed"))


@pytest.mark.stress
def test_a_stopped_job_resumes_on_a_node_that_joins_later(deployed, prefix):
    images = collection(f"{prefix}/images", 2)
    put(f"{images}/empty.png", b"")
    job = f"input: {images}\nout: {prefix}/out\n{CHEAP}"
    choosy = job + "resources: {late: 1}\nworker_wait: 200\nmax_failed: 0\n"
    finish(deployed.submit(job))
    collection(images, 1, first=5)
    put(f"{images}/also-empty.png", b"")

    job_id = finish(deployed.submit(choosy, "--no-wait")).stdout.strip()
    wait_until(lambda: "Waiting for a node" in deployed.api(f"/api/jobs/{job_id}/logs")["logs"])
    finish(deployed.start(["ray", "job", "stop", "--address", deployed.url, job_id]))
    assert [run.outcome for run in read_records(f"{prefix}/out/index")] == ["stopped", "done"]

    again = deployed.submit(choosy)
    assert any("Waiting for a node" in line for line in again.stderr)
    with deployed.serve("worker", "--num-cpus=1", '--resources={"late": 1}') as node:
        done = finish(again, 1)
        node.terminate()
        node.wait()
    assert "11 seen, 3 processed, 1 failed (1 empty), 7 skipped" in done.stderr
    assert "above --max-failed 0" in the_error(done)


def test_interrupting_the_client_stops_the_job(deployed, prefix):
    job = f"input: {collection(prefix, 1)}/red\nout: {prefix}/out\n{CHEAP}resources: {{none: 1}}\nworker_wait: 200"
    client = deployed.submit(job)
    job_id = next(line for line in client.stderr if line.startswith("Submitted")).split()[-1]
    assert any("Waiting for a node" in line for line in client.stderr)
    client.send_signal(signal.SIGTERM)
    finish(client, 128 + signal.SIGTERM)
    wait_until(lambda: deployed.api(f"/api/jobs/{job_id}")["status"] == "STOPPED", what="the job to stop")


def test_resources_that_no_node_has_end_the_job(deployed, prefix):
    job = f"input: {collection(prefix, 1)}/red\nout: {prefix}/out\n{CHEAP}resources: {{GPU: 1}}\nworker_wait: 1"
    assert "No node has a CPU and GPU=1" in the_error(finish(deployed.submit(job), 1))
    with pytest.raises(fuzzydist.FuzzydistError, match="is not an index"):
        fuzzydist.status(f"{prefix}/out")


def test_a_folder_that_the_cluster_cannot_see_is_refused(deployed, prefix):
    done = finish(deployed.submit(f"input: not-there\nout: {prefix}/out"), 2)
    assert f"cannot see {deployed.folder}/not-there. Put it on S3" in the_error(done)


def test_an_output_folder_that_only_the_head_sees_is_refused(deployed, prefix):
    if not deployed.hide:
        pytest.skip("hiding a folder from one node takes a mount namespace")
    done = finish(deployed.submit(f"input: {collection(prefix, 1)}\nout: private/out\n{CHEAP}"), 2)
    assert f"Not every node of the cluster can see {deployed.private}/out" in the_error(done)
    assert not list(deployed.private.iterdir())


def test_a_head_with_an_older_package_than_the_client_needs_gets_one_line(deployed):
    needs = {requirements.VARIABLE: json.dumps(["deltalake>=99"])}
    done = finish(deployed.submit("input: s3://a/b\nout: s3://a/c", **needs), 1)
    assert done.stderr.splitlines()[1:] == [the_error(done)]
    assert f"lacks deltalake>=99 (it has {version('deltalake')}) on its head" in done.stderr
    job_id = done.stdout.partition(":")[0]
    assert deployed.api(f"/api/jobs/{job_id}")["runtime_env"]["config"]["setup_timeout_seconds"] == 3600


def test_a_client_with_the_oldest_ray_needs_only_the_token_to_submit(deployed, prefix, tmp_path):
    client = environment(tmp_path / "pc", client=True, ray=oldest_ray())
    job = f"input: {collection(f'{prefix}/images', 1)}\nout: {prefix}/out\n{CHEAP}"
    finish(deployed.submit(job, PATH=f"{client}{os.pathsep}{os.defpath}", RAY_AUTH_MODE=None))
    assert len(rows(f"{prefix}/out/index")) == 3


@pytest.mark.parametrize("token", ["wrong", None])
def test_a_bad_token_gets_one_line(deployed, token):
    done = finish(deployed.submit("input: s3://a/b\nout: s3://a/c", RAY_AUTH_TOKEN=token), 1)
    assert done.stderr.splitlines() == [the_error(done)]
    assert "Set RAY_AUTH_TOKEN" in done.stderr


@pytest.mark.parametrize("peer", ["nothing", "silent", "s3"])
def test_an_address_with_no_dashboard_gets_one_line(deployed, peer, tmp_path):
    job = put(tmp_path / "job.yaml", "input: s3://a/b\nout: s3://a/c")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = {"nothing": free_port(), "silent": silent.getsockname()[1], "s3": deployed.ports.s3}[peer]
        done = finish(deployed.start(["fuzzydist", "submit", job, "--address", f"http://127.0.0.1:{port}"]), 1, 60)
    assert done.stderr.splitlines() == [the_error(done)]
    assert f"127.0.0.1:{port}" in done.stderr


@pytest.mark.stress
def test_install_deps_installs_what_the_cluster_lacks(deployed, prefix):
    """The client is made a release with one more dependency, which pip finds in a folder."""
    empty_wheel(deployed.folder, "newly_needed")
    [metadata] = deployed.client.parent.glob("lib/python*/site-packages/fuzzydist-*.dist-info/METADATA")
    original = metadata.read_text()
    metadata.write_text(original.replace("Requires-Dist:", "Requires-Dist: newly-needed>=1\nRequires-Dist:", 1))
    try:
        job = f"input: {collection(f'{prefix}/images', 1)}\nout: {prefix}/out\n{CHEAP}"
        assert "lacks newly-needed on its head" in the_error(finish(deployed.submit(job), 1))
        finish(deployed.submit(job, "--install-deps"))
    finally:
        metadata.write_text(original)
    assert len(rows(f"{prefix}/out/index")) == 3

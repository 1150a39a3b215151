"""A head with no CPUs, and Ray's own autoscaler, whose stand-in for a cloud starts nodes on this machine."""

import json
import os
import re
import sys

import pytest

from fuzzydist.execution.cluster import Cluster
from fuzzydist.options import ClusterOptions
from tests.support.collections import collection, put, rows
from tests.support.commands import command
from tests.support.deployment import ray_settings, running
from tests.support.networks import onnx_file
from tests.support.servers import free_port, wait_until

pytestmark = pytest.mark.ray

# By its module: by its name, Ray looks for a file of defaults that its wheel lacks.
STAND_IN = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
HEAD_ID = "f" * 51 + "00000"  # the stand-in's own


@pytest.mark.stress
@pytest.mark.parametrize("version", [2, 1])
def test_a_cluster_without_workers_grows_by_a_gpu_and_a_cpu_for_a_job(tmp_path, version):
    port = free_port()
    provider = {"type": "external", "module": STAND_IN, "gcs_address": f"127.0.0.1:{port}", "head_node_id": HEAD_ID}
    provider |= dict.fromkeys(
        ["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check", "launch_multiple"], True
    )
    worker, gpu = ({"CPU": 1 - gpus, "GPU": gpus, "object_store_memory": 100 << 20} for gpus in (0, 1))
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "provider": provider,
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": 1},
            "gpu": {"resources": gpu, "node_config": {}, "min_workers": 0, "max_workers": 1},
        },
        "upscaling_speed": 1.0,
        "idle_timeout_minutes": 5,
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{step}_commands": [] for step in ("initialization", "setup", "head_setup", "worker_setup")},
        **{f"{node}_start_ray_commands": [] for node in ("head", "worker")},
    }
    start = [os.path.join(os.path.dirname(sys.executable), "ray"), "start", "--block", "--head", f"--port={port}"]
    start += ["--num-cpus=0", "--include-dashboard=false", f"--object-store-memory={100 << 20}"]
    start += [f"--autoscaling-config={put(tmp_path / 'cluster.json', json.dumps(config))}"]
    scaling = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    scaling |= {"RAY_enable_autoscaler_v2": str(version - 1)}
    if version == 2:
        scaling |= {"RAY_CLOUD_INSTANCE_ID": HEAD_ID, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID}
    log = tmp_path / "head.log"
    with ray_settings() as settings, running(start, os.environ | settings | scaling | {"PYTHONUNBUFFERED": "1"}, log):
        wait_until(lambda: "Ray runtime started" in log.read_text(), what="the head")
        job = ["run", "--input", collection(tmp_path / "in", 1), f"--address=127.0.0.1:{port}"]
        network = ["--descriptor", onnx_file(tmp_path / "net.onnx"), "--device=cuda"]
        done = command(*job, *network, "--out", tmp_path / "out", env=settings)
    assert re.findall(r"Waiting for a node with a (\w+)", done.stderr) == ["GPU", "CPU"]
    assert len(rows(tmp_path / "out" / "index")) == 3


def test_a_job_that_goes_on_shows_an_autoscaler_more_of_its_backlog(ray, on_ray):
    with (
        Cluster(ClusterOptions(on_ray["RAY_ADDRESS"])) as named,
        Cluster(ClusterOptions(on_ray["RAY_ADDRESS"], workers=3)) as capped,
    ):
        cores = named.workers()
        assert named.slots() == 2 * cores
        for cluster in (named, capped):
            assert sum(result for _, result in cluster.map(abs, range(40))) == 780
        assert named.slots() == 16 * cores
        assert capped.slots() == 3

"""Runs a job on a simulated cluster of two nodes, and again while one of them dies. Arguments: TRAIN INPUT FOLDER."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ray
from ray.cluster_utils import Cluster

import fuzzydist
from fuzzydist.execution import dispatch
from fuzzydist.execution.worker import process_images
from tests.support.collections import CHEAP
from tests.support.servers import wait_until

train, images, folder = sys.argv[1:]
node = {"num_cpus": 1, "object_store_memory": 100 << 20}
quick = {"health_check_initial_delay_ms": 1000, "health_check_period_ms": 1000}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False, "_system_config": quick})
second = cluster.add_node(**node)
ray.init(cluster.address, log_to_driver=False)
doomed = second.node_id


def noting_its_node(job, *arguments):
    """The second node's first task of the second job stays busy until that node is killed."""
    import os
    import time

    here = ray.get_runtime_context().get_node_id()
    Path(folder, f"node-{here}").touch()
    if "disturbed" in job.table and here == doomed:
        Path(folder, "busy").write_text(str(os.getpid()))
        time.sleep(120)
    if len(list(Path(folder).glob("node-*"))) < 2 or ("disturbed" in job.table and not Path(folder, "busy").exists()):
        time.sleep(2)  # so that the other node gets a task too
    return process_images(job, *arguments)


try:
    dispatch.process_images = noting_its_node
    fuzzydist.run(train=train, input=images, out=f"{folder}/calm", **CHEAP)
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(fuzzydist.run, train=train, input=images, out=f"{folder}/disturbed", **CHEAP)
        wait_until(lambda: Path(folder, "busy").exists(), what="a task on the second node")
        cluster.remove_node(second, allow_graceful=False)
        Path(folder, "summary.json").write_text(json.dumps(job.result(180).to_dict()))
finally:
    ray.shutdown()
    cluster.shutdown()

"""Building a recipe's network while Ray starts, which takes about as long."""

import os
import subprocess
import sys

from fuzzydist.errors import FuzzydistError
from fuzzydist.pipeline.cluster import Cluster
from fuzzydist.vision.recipe import Recipe
from fuzzydist.vision.weights import weights_path

_latest: dict[Recipe, bytes] = {}


def network_for(cluster: Cluster, recipe: Recipe) -> bytes:
    """A process builds it, since Ray forks as it starts, and a fork can hang beside a thread that computes."""
    if recipe not in _latest:
        settings = {"FUZZYDIST_WEIGHTS": str(weights_path().parent), "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-m", "fuzzydist.vision.graph", str(recipe.size)]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdout=pipe, stderr=pipe, env=os.environ | settings) as builder:
            try:
                cluster.workers()
                network, errors = builder.communicate()
            finally:
                builder.kill()
        if builder.returncode:
            cause = errors.decode(errors="replace").strip().rpartition("\n")[2] or f"status {builder.returncode}"
            raise FuzzydistError(f"Cannot build the network: {cause}. Check the free memory, and the installed onnx.")
        _latest.clear()
        _latest[recipe] = network
    return _latest[recipe]

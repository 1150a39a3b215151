"""Building a recipe's network while Ray starts, which takes about as long."""

import os
import subprocess
import sys
import tempfile

from fuzzydist.errors import FuzzydistError
from fuzzydist.pipeline.cluster import Cluster
from fuzzydist.vision.recipe import Recipe
from fuzzydist.vision.weights import weights_path

_latest: dict[Recipe, bytes] = {}


def network_for(cluster: Cluster, recipe: Recipe) -> bytes:
    """A process builds it, since Ray forks as it starts, and a fork can hang beside a thread that computes."""
    if recipe not in _latest:
        paths = os.pathsep.join(map(str, sys.path))
        settings = os.environ | {"FUZZYDIST_WEIGHTS": str(weights_path().parent), "PYTHONPATH": paths}
        with tempfile.NamedTemporaryFile(prefix="fuzzydist-") as file:
            command = [sys.executable, "-P", "-m", "fuzzydist.vision.graph", str(recipe.size), file.name]
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=settings) as builder:
                try:
                    cluster.workers()
                    said = builder.communicate()[0].decode(errors="replace").strip()
                finally:
                    builder.kill()
            if builder.returncode:
                cause = said.rpartition("\n")[2] or f"status {builder.returncode}"
                raise FuzzydistError(f"Cannot build the network: {cause}. Check the free memory, and room in TMPDIR.")
            _latest.clear()
            _latest[recipe] = file.read()
    return _latest[recipe]

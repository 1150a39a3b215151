"""A recipe's network. Building one takes seconds, so it is kept in the model hub's cache of derived files."""

import hashlib
import tempfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from fuzzydist.descriptors.recipe import Recipe


@lru_cache(maxsize=1)
def load_network(recipe: Recipe) -> bytes | None:
    """Return the network that the recipe needs, if any."""
    if recipe.descriptor != "dinov2":
        return None
    from huggingface_hub.constants import HF_ASSETS_CACHE

    # A name is the digest of what it is built from, then that of its content, which shows up any damage.
    code = Path(__file__).with_name("dinov2_graph.py").read_bytes()
    folder, start = Path(HF_ASSETS_CACHE, "fuzzydist"), _digest(recipe.to_json().encode() + code)
    with suppress(OSError):
        for path in folder.glob(f"{start}-*.onnx"):
            if path.stem == f"{start}-{_digest(network := path.read_bytes())}":
                return network

    from fuzzydist.descriptors.dinov2_graph import build_graph

    network = build_graph(recipe.size)
    with suppress(OSError):  # without room or the right to write, each run builds its own
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as own:
            Path(own, "network").write_bytes(network)
            Path(own, "network").replace(folder / f"{start}-{_digest(network)}.onnx")
    return network


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]

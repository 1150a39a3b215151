"""The default network's weights: where they are found, and how they are arranged for its CPU and GPU forms."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fuzzydist.descriptors.weights import file_digest
from fuzzydist.errors import FuzzydistError

HUB_REPOSITORY = "facebook/dinov2-small"
HUB_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
HEADS, LAYERS = 6, 12
PATCH, WIDTH = 14, 384  # the side of a patch in pixels, and the length of a token
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of the colours that it was trained on
FILE_NAME = "model.safetensors"
SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"

Array = NDArray[Any]
Block = dict[str, tuple[Array, Array]]  # the weight and the bias of each layer


def weights_path() -> Path:
    """Return the file of the weights that the dinov2 recipes name, downloading it if need be."""
    folder = os.environ.get("FUZZYDIST_WEIGHTS")
    path = Path(folder).expanduser() / FILE_NAME if folder else _download()
    remedy = f"Put {FILE_NAME} of {HUB_REPOSITORY} there"
    if not path.is_file():
        raise FuzzydistError(f"FUZZYDIST_WEIGHTS names {folder}, which has no weights. {remedy}, or unset it.")
    if file_digest(path) != SHA256:
        raise FuzzydistError(f"{path} is damaged, or holds another network's weights. {remedy}.")
    return path


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        # With a commit as the revision, a cached file is returned without asking the hub.
        return Path(hf_hub_download(HUB_REPOSITORY, FILE_NAME, revision=HUB_REVISION))
    except Exception as error:
        raise FuzzydistError(
            f"Cannot download {HUB_REPOSITORY} from the model hub ({type(error).__name__}). "
            f"Connect once, or set FUZZYDIST_WEIGHTS to a folder that holds its {FILE_NAME}."
        ) from error


def embedding_weights(weights: dict[str, Array], grid: int) -> tuple[Array, Array, Array, Array]:
    """Return the patches' kernel (WIDTH, PATCH, PATCH, 3) and bias, the first token, and the patches' positions."""
    projection, positions = "embeddings.patch_embeddings.projection", weights["embeddings.position_embeddings"][0]
    kernel, bias = weights[f"{projection}.weight"].transpose(0, 2, 3, 1), weights[f"{projection}.bias"]
    return kernel, bias, weights["embeddings.cls_token"] + positions[0], _resized_positions(positions[1:], grid)


def block_weights(weights: dict[str, Array]) -> Iterator[Block]:
    """Yield each block's layers. Queries, keys and values are one layer, and the layer scales are folded in."""

    def pair(layer: int, *names: str, scaled_by: str = "") -> tuple[Array, Array]:
        weight, bias = (
            np.concatenate([weights[f"encoder.layer.{layer}.{name}.{part}"] for name in names])
            for part in ("weight", "bias")
        )
        if not scaled_by:
            return weight, bias
        scale = weights[f"encoder.layer.{layer}.{scaled_by}.lambda1"]
        return weight * scale[:, None], bias * scale

    for layer in range(LAYERS):
        yield {
            "norm1": pair(layer, "norm1"),
            "attention": pair(layer, *(f"attention.attention.{part}" for part in ("query", "key", "value"))),
            "projection": pair(layer, "attention.output.dense", scaled_by="layer_scale1"),
            "norm2": pair(layer, "norm2"),
            "fc1": pair(layer, "mlp.fc1"),
            "fc2": pair(layer, "mlp.fc2", scaled_by="layer_scale2"),
        }


def _resized_positions(positions: Array, grid: int) -> Array:
    """Resize the square of position embeddings as transformers does: bicubic, a = -0.75, edges repeated."""
    side = round(len(positions) ** 0.5)
    centres = (np.arange(grid) + 0.5) * side / grid - 0.5
    taps = np.floor(centres)[:, None].astype(int) + np.arange(-1, 3)
    t = np.abs(centres[:, None] - taps)
    cubic = np.where(t <= 1, (1.25 * t - 2.25) * t * t + 1, -0.75 * (((t - 5) * t + 8) * t - 4))
    mix = np.zeros((grid, side))
    np.add.at(mix, (np.arange(grid)[:, None], taps.clip(0, side - 1)), cubic)
    resized = np.einsum("ay,bx,yxc->abc", mix, mix, positions.reshape(side, side, -1), optimize=True)
    return np.asarray(resized.reshape(grid * grid, -1), np.float32)


if __name__ == "__main__":
    print(weights_path())

"""Finds the network's weights in a folder that the user names, or downloads them once from the model hub."""

import os
from pathlib import Path

from fuzzydist.descriptors.weights import file_digest
from fuzzydist.errors import FuzzydistError

HUB_REPOSITORY = "facebook/dinov2-small"
HUB_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
PATCH, WIDTH = 14, 384  # the side of a patch in pixels, and the length of a token
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of the colours that it was trained on
FILE_NAME = "model.safetensors"
SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"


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


if __name__ == "__main__":
    print(weights_path())

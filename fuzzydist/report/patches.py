"""The training patches that rules were built from, found again through the model's indexes."""

import logging
from collections.abc import Collection

from PIL import Image

from fuzzydist.descriptors.decode import decode
from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError
from fuzzydist.fuzzy.features import Arrays
from fuzzydist.models.model import Model
from fuzzydist.report.reasons import Data
from fuzzydist.sources.reading import read_image
from fuzzydist.storage.base import digest
from fuzzydist.tables.lookup import find_rows
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)

STRONG = 3  # rules shown per class
_SIDE = 768  # of a training image, from which patches as small as an eighth are cut


def strong_rules(reasons: Data, arrays: Arrays) -> list[Data]:
    """Return a class's rules worth showing: the strongest of each region in turn, each with its `patches`.

    A rule that was built around the same patch as an earlier one would repeat it, and is passed over.
    """
    by_number = {rule["rule"]: rule for rule in reasons["rules"]}
    turns = sorted(
        (turn, place, number)
        for place, region in enumerate(reasons["regions"])
        for turn, number in enumerate(region["rules"])
    )
    strong: list[Data] = []
    for _, place, number in turns:
        patches = [
            {"digest": arrays["examples.digests"][example].tobytes().hex(), "box": box.tolist()}
            for example, box in zip(
                arrays["rules.patch_examples"][number], arrays["rules.patch_boxes"][number], strict=True
            )
            if example >= 0
        ]
        if len(strong) < STRONG and all(patches[:1] != rule["patches"][:1] for rule in strong):
            contribution = by_number[number]["contribution"]
            strong.append({"rule": number, "region": place, "contribution": contribution, "patches": patches})
    return sorted(strong, key=lambda rule: rule["region"])


def training_images(model: Model, digests: Collection[str]) -> dict[str, Image.Image]:
    """Return those of the examples that are within reach, and still have the content that was trained on."""
    images: dict[str, Image.Image] = {}
    for location in model.indexes:
        if len(images) < len(digests):
            try:
                _read_from(Table.open(location, "index"), digests, images)
            except FuzzydistError as error:
                log.debug("%s", error)
    if missing := len(digests) - len(images):
        log.warning(
            "%d of %d training images are out of reach or have changed, so their patches are left out.",
            missing,
            len(digests),
        )
    return images


def _read_from(index: Table, digests: Collection[str], images: dict[str, Image.Image]) -> None:
    for row in find_rows(index, "digest", digests, ["digest", "uri"]):
        wanted, uri = row["digest"][0].as_py(), row["uri"][0].as_py()
        try:
            if wanted not in images and digest(data := read_image(uri)) == wanted:
                images[wanted] = decode(data, _SIDE).pixels
                images[wanted].thumbnail((_SIDE, _SIDE))
        except StorageError as error:
            if error.kind == ErrorKind.UNAVAILABLE:  # each of the others would wait as long
                raise
        if len(images) == len(digests):
            return

"""COCO: one JSON file with `images`, `categories` and `annotations`."""

import json
import re
from collections.abc import Iterator
from typing import Any, Self

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.annotations.base import (
    Annotations,
    Entries,
    Objects,
    name_of,
    subfolders,
    with_parents,
    without_suffix,
)
from fuzzydist.sources.sheets import text
from fuzzydist.storage.location import first_entries, parent, resolve, spelling_that_exists, storage

JSON_BYTES = 1_000_000_000
_IN_ITS_FOLDER = "_annotations.coco.json"  # as Roboflow exports it
_GEOMETRY = ("segmentation", "keypoints", "bbox")  # dropped while parsing, as it is most of a file
_NO_TEXT = re.compile("[\0\ud800-\udfff]")
_IMAGES_TRIED, _FOLDERS_TRIED = 5, 40


class Coco(Annotations):
    @classmethod
    def find(cls, location: str, entries: Entries | None) -> Self | None:
        if entries is None:
            return cls(location) if location.lower().endswith(".json") else None
        file = f"{location}/{_IN_ITS_FOLDER}"
        return cls(file) if storage(file).stat(file) else None

    def images(self) -> Iterator[tuple[str, Objects]]:
        document = self._document()
        try:
            paths = {str(image["id"]): str(image["file_name"]) for image in document["images"]}
            names = {str(each["id"]): text(each["name"]) for each in document.get("categories", ())}
            pairs = {
                (str(annotation["image_id"]), str(each["category_id"]))
                for annotation in document.get("annotations", ())
                for each in annotation.get("segments_info", [annotation])  # the panoptic form has a list per image
            }
        except (KeyError, TypeError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else "it has another structure"
            raise self._not_coco(cause) from error
        if len(paths) < len(document["images"]):
            raise FuzzydistError(f"{self.location} gives several images one id. Make the ids unique.")
        objects: dict[str, set[str]] = {image: set() for image in paths}
        for image, category in pairs:
            if not names.get(category):
                raise FuzzydistError(f"{self.location} has objects of the category {category}, but no name for it.")
            if image in objects:  # a file that was split often keeps the other part's annotations
                objects[image].add(names[category])
        if pairs and not any(objects.values()):
            raise FuzzydistError(f"No annotation in {self.location} has the id of one of its images. Check the ids.")
        if odd := next(filter(_NO_TEXT.search, [*paths.values(), *names.values()]), None):
            raise FuzzydistError(f"{self.location} has the name {odd!a}, which is not valid text. Correct it.")
        folder = self._folder_of(list(paths.values()))
        for image, path in paths.items():
            yield resolve(folder, path), objects[image] if pairs else None

    def _document(self) -> Any:
        def without_geometry(fields: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in fields.items() if key not in _GEOMETRY}

        data = storage(self.location).read(self.location, limit=JSON_BYTES)
        try:
            return json.loads(data, object_hook=without_geometry)
        except RecursionError:
            raise self._not_coco("it is nested too deeply") from None
        except ValueError as error:
            raise self._not_coco(f"it is not valid JSON ({error})") from error

    def _not_coco(self, cause: str) -> FuzzydistError:
        return FuzzydistError(
            f"{self.location} is not a COCO file: {cause}. Name one with images, categories and annotations."
        )

    def _folder_of(self, paths: list[str]) -> str:
        """COCO does not say where its images are. They are looked for in and beside the file's folder."""
        here = parent(self.location)
        tried = paths[:: max(len(paths) // _IMAGES_TRIED, 1)][:_IMAGES_TRIED]

        def count_in(folder: str) -> int:
            return sum(spelling_that_exists(resolve(folder, path)) is not None for path in tried)

        if count_in(here) == len(tried):
            return here
        split = without_suffix(name_of(self.location)).rpartition("_")[2]  # as in instances_train2017.json
        tops = with_parents(here, 1)
        inner = (f"/{split}", f"/images/{split}", f"/{split}/images", "/images", "/data", "")
        usual = {top + each: count_in(top + each) for top in tops for each in inner}
        if any(usual.values()):
            return max(usual, key=usual.__getitem__)
        # Any other folder is taken only if it is the only one with such names, as masks may have them too.
        others = [f"{top}/{name}" for top in tops for name in subfolders(first_entries(top))]
        if len(found := list(filter(count_in, others[:_FOLDERS_TRIED]))) == 1:
            return found[0]
        where = f"in both {found[0]} and {found[1]}" if found else "neither in its folder nor in one beside it"
        raise FuzzydistError(
            f"The images of {self.location}, such as {tried[0]}, are {where}. Put the file in the folder of its images."
        )

"""COCO: one JSON file with `images`, `categories` and `annotations`."""

import re
from collections import Counter
from typing import Any

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.accounts.account import USED, Account, account_line
from fuzzydist.sources.annotations.files import DOCUMENT_BYTES
from fuzzydist.sources.annotations.folder_names import name_of
from fuzzydist.sources.annotations.formats.base import Annotation, Format
from fuzzydist.sources.sheets import text

_LIST = re.compile(r'"(images|annotations|categories)"\s*:\s*\[')
_FIELD = re.compile(r'"(file_name|category_id)"\s*:|"categories"\s*:\s*\[\s*\{')
_FIRST_KEY = re.compile(r'\{\s*"(info|licenses|images|annotations|categories)"')
_STRAY_REMEDY = "Some images have no objects, and may be theirs. Correct those values of image_id, or remove them"


class Coco(Format):
    name, suffixes = "COCO", (".json",)

    def recognises(self, file: str) -> bool:
        start = self.files.start(file).lstrip()
        if _FIRST_KEY.match(start) and not (_LIST.search(start) and _FIELD.search(start)):  # the start may be long
            start = self.files.read(file, DOCUMENT_BYTES).decode("utf-8", "replace")
        is_like = not start.startswith("[") and _LIST.search(start) and _FIELD.search(start)
        return bool(is_like and not name_of(file).startswith("captions_")) or name_of(file).endswith(".coco.json")

    def read(self, file: str, account: Account) -> list[Annotation]:
        document, key = self.json(file, DOCUMENT_BYTES), self.files.key(file)
        try:
            paths = {_id(image["id"]): str(image["file_name"]) for image in document["images"]}
            categories = {(_id(each["id"]), text(each["name"])) for each in document.get("categories", ())}
            pairs = Counter(
                (_id(annotation["image_id"]), _id(each["category_id"]))
                for annotation in document.get("annotations", ())
                for each in annotation.get("segments_info", [annotation])  # the panoptic form has a list per image
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise self.refusal(file, error) from error
        if len(paths) < len(document["images"]):
            raise FuzzydistError(f"{key} gives several images one id. Make the ids unique.")
        if len(names := dict(categories)) < len(categories):
            raise FuzzydistError(f"{key} gives several categories one id. Make the ids unique.")
        objects: dict[str, set[str]] = {image: set() for image in paths}
        strays = Counter[str]()
        for (image, category), count in pairs.items():
            if not names.get(category):
                raise FuzzydistError(f"{key} has objects of the category {category}, but no name for it.")
            if image in objects:
                objects[image].add(names[category])
            else:  # a file that was split often keeps the other part's annotations
                strays[f"image_id {image} in {name_of(file)}"] += count
        if pairs and not any(objects.values()):
            raise FuzzydistError(f"No annotation in {key} has the id of one of its images. Check the ids.")
        remedy = None if all(objects.values()) else _STRAY_REMEDY
        account.count("objects", USED, pairs.total() - strays.total())
        account.extend([account_line("objects", "of no image in their file", strays.total(), list(strays), remedy)])
        return [Annotation(file, objects[image] if pairs else None, path) for image, path in paths.items()]


def _id(value: Any) -> str:
    """pandas turns whole numbers into floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)

"""LabelMe: a JSON file for each image, with its `shapes`, and `flags` for the whole image."""

import re

from fuzzydist.sources.accounts.account import Account
from fuzzydist.sources.annotations.files import DOCUMENT_BYTES
from fuzzydist.sources.annotations.formats.base import Annotation, Format
from fuzzydist.sources.sheets import text

_FIELDS = (re.compile(r'"shapes"\s*:\s*\['), re.compile(r'"(imagePath|flags)"\s*:'))


class LabelMe(Format):
    name, suffixes, is_per_image = "LabelMe", (".json",), True

    def recognises(self, file: str) -> bool:
        return all(field.search(self.files.start(file)) for field in _FIELDS)

    def read(self, file: str, account: Account) -> list[Annotation]:
        document = self.json(file, DOCUMENT_BYTES)  # it may have a copy of its image
        try:
            classes = {text(shape["label"]) for shape in document["shapes"]}
            classes.update(name for name, is_set in (document.get("flags") or {}).items() if is_set)
        except (KeyError, TypeError, AttributeError) as error:
            raise self.refusal(file, error) from error
        return [Annotation(file, classes, text(document.get("imagePath")))]

"""Create ML: one JSON list, with an `image` and its `annotations` in each item."""

import re

from fuzzydist.sources.accounts.account import Account
from fuzzydist.sources.annotations.files import DOCUMENT_BYTES
from fuzzydist.sources.annotations.formats.base import Annotation, Format
from fuzzydist.sources.sheets import text

_FIELDS = (re.compile(r'"image"\s*:\s*"'), re.compile(r'"annotations"\s*:\s*\[\s*(\]|\{\s*"(label|coordinates)")'))


class CreateMl(Format):
    name, suffixes = "Create ML", (".json",)

    def recognises(self, file: str) -> bool:
        start = self.files.start(file).lstrip()
        return start.startswith("[") and all(field.search(start) for field in _FIELDS)

    def read(self, file: str, account: Account) -> list[Annotation]:
        try:
            return [
                Annotation(file, {text(each["label"]) for each in item["annotations"]}, str(item["image"]))
                for item in self.json(file, DOCUMENT_BYTES)
            ]
        except (KeyError, TypeError) as error:
            raise self.refusal(file, error) from error

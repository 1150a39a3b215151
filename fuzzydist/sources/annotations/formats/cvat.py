"""CVAT's own XML for images: an `<image>` has a `label` on each of its tags and shapes."""

import re

from fuzzydist.sources.accounts.account import Account
from fuzzydist.sources.annotations.files import DOCUMENT_BYTES
from fuzzydist.sources.annotations.formats.base import Annotation, Format


class Cvat(Format):
    name, suffixes = "CVAT for images", (".xml",)

    def recognises(self, file: str) -> bool:
        return bool(re.search(r"<annotations[\s>].*<(version|meta|image|track)\b", self.files.start(file), re.DOTALL))

    def read(self, file: str, account: Account) -> list[Annotation]:
        root = self.xml(file, DOCUMENT_BYTES)
        if root.find("track") is not None:
            raise self.refusal(
                file, 'it has the tracks of a video, which the export "CVAT for images" turns into shapes'
            )
        annotations = []
        for image in root.findall("image"):
            if not image.get("name"):
                raise self.refusal(file, "an <image> has no name")
            labels = {each.get("label") for each in image if each.get("label")}
            # The export of a project has a folder for each subset.
            annotations.append(Annotation(file, labels, "/".join(filter(None, map(image.get, ("subset", "name"))))))
        if not any(each.objects for each in annotations):  # the task has not been annotated yet
            return [Annotation(file, None, each.path) for each in annotations]
        return annotations

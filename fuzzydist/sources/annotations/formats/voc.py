"""Pascal VOC: an XML file for each image. As in VOC's own evaluation, a `difficult` object does not count."""

import re

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.accounts.account import USED, Account
from fuzzydist.sources.annotations.files import FILE_BYTES
from fuzzydist.sources.annotations.formats.base import Annotation, Format

MASK_FOLDERS = ("SegmentationClass", "SegmentationObject", "SegmentationClassAug")
_ROOT = re.compile(r"\s*(?:<[?!][^>]*>\s*)*+<annotation[\s>/]", re.IGNORECASE)


class Voc(Format):
    name, suffixes, is_per_image = "Pascal VOC", (".xml",), True

    def recognises(self, file: str) -> bool:
        return bool(_ROOT.match(self.files.start(file)))

    def read(self, file: str, account: Account) -> list[Annotation]:
        """An image whose objects are all difficult counts as not annotated."""
        root = self.xml(file, FILE_BYTES)
        for element in root.iter("{*}*"):
            element.tag = element.tag.rpartition("}")[2].lower()  # without a namespace
        objects = root.xpath(".//object[not(ancestor::part)]")
        if root.tag != "annotation" or not all(each.findtext("name", "").strip() for each in objects):
            key = self.files.key(file)
            raise FuzzydistError(f"{key} is no <annotation> in which each <object> has a <name>. Correct it.")
        counted = [each for each in objects if each.findtext("difficult", "").strip().lower() not in ("1", "true")]
        account.count("objects", USED, len(counted))
        account.count("objects", "marked as difficult", len(objects) - len(counted))
        classes = None if objects and not counted else {each.findtext("name", "") for each in counted}
        return [Annotation(file, classes, root.findtext("filename", "").strip())]

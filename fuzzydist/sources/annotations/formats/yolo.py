"""YOLO: a text file for each image, with a line for each object that starts with the number of its class."""

import re

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.accounts.account import USED, Account
from fuzzydist.sources.annotations.files import Files
from fuzzydist.sources.annotations.folder_names import holds_labels, without_suffix
from fuzzydist.sources.annotations.formats.base import Annotation, Format
from fuzzydist.sources.annotations.formats.yolo_names import ClassNames, is_name_list
from fuzzydist.storage.base import IMAGE_SUFFIXES
from fuzzydist.storage.location import parent

_BOX = r"((?:[\s,;]+[-+.\de]+){4,})[\s,;]*"
_OBJECT = re.compile(rf"\+?(\d{{1,9}}(?:\.\d*)?(?:e[-+]?\d\d?)?){_BOX}", re.IGNORECASE | re.ASCII)
_WITH_ANY_CLASS = re.compile(rf"[^\s,;]+{_BOX}", re.IGNORECASE)
_ABOVE_ONE = re.compile(r"[\s,;](?:[2-9]|[1-9]\d+)(?:\.\d*)?(?![\d.]*e)", re.IGNORECASE)


class Yolo(Format):
    name, suffixes, is_per_image = "YOLO", (".txt",), True

    def __init__(self, files: Files) -> None:
        super().__init__(files)
        self.names = ClassNames(files)

    def recognises(self, file: str) -> bool:
        """Captions and logs are text files too. So a box in pixels counts only in a file's usual place."""
        line = self.files.start(file).strip().replace("\r", "\n").partition("\n")[0]
        if is_name_list(file) or not (found := _WITH_ANY_CLASS.fullmatch(line)):
            return False
        is_in_labels = any(map(holds_labels, file.split("/")[-4:-1]))
        if not _OBJECT.fullmatch(line):
            return is_in_labels
        if is_in_labels or not _ABOVE_ONE.search(found[1]):
            return True
        return any(self.files.size(without_suffix(file) + suffix) for suffix in IMAGE_SUFFIXES[:3])

    def read(self, file: str, account: Account) -> list[Annotation]:
        classes = []
        for line, content in enumerate(map(str.strip, self.files.text(file).splitlines()), 1):
            if not content or content.startswith("#"):
                continue
            where = f"{self.files.key(file)}, line {line}"
            if not ((found := _OBJECT.fullmatch(content)) and float(found[1]).is_integer()):
                raise FuzzydistError(f"{where}: expected the number of a class and a box. Correct it.")
            classes.append(self.names.of(int(float(found[1])), parent(file), where))
        account.count("objects", USED, len(classes))
        return [Annotation(file, set(classes))]

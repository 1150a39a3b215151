"""The interface of an annotation format. Only the classes of an image's objects are read, and not their boxes."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from lxml import etree

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.accounts.account import Account
from fuzzydist.sources.annotations.files import Files

Objects = set[str] | None  # the classes of an image's objects; None if it has not been annotated
_DECLARATION = re.compile(rb"\s*<\?xml[^>]*encoding\s*=\s*[\"']([^\"']*)")
_UNDECLARED = re.compile(r"^\s*<\?xml[^>]*>")


@dataclass(slots=True, eq=False)
class Annotation:
    """What one file says of one image."""

    file: str
    objects: Objects
    path: str = ""  # of the image, as the file has it
    problem: str | None = None  # why the file cannot be read
    is_sure: bool = True  # False if the file may be something else, such as a caption or a README
    images: list[str] = field(default_factory=list)  # those that it has been matched with


class Format(ABC):
    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    is_per_image: ClassVar[bool] = False  # whether a file is named after its one image

    def __init__(self, files: Files) -> None:
        self.files = files

    @abstractmethod
    def recognises(self, file: str) -> bool:
        """Whether a file with one of the `suffixes` starts as one of this format does."""

    @abstractmethod
    def read(self, file: str, account: Account) -> list[Annotation]:
        """Return what a file says of each image. Whatever else it says goes into the `account`."""

    def json(self, file: str, limit: int) -> Any:
        def without_geometry(fields: dict[str, Any]) -> dict[str, Any]:  # that is most of a file
            return {key: value for key, value in fields.items() if key not in ("segmentation", "keypoints", "bbox")}

        try:
            return json.loads(self.files.text(file, limit), object_hook=without_geometry)
        except RecursionError:
            raise self.refusal(file, "it is nested too deeply") from None
        except ValueError as error:
            raise self.refusal(file, f"it is not valid JSON ({error})") from error

    def xml(self, file: str, limit: int) -> Any:
        """Return the root element. The file's own declaration of its encoding comes before the option."""
        data = self.files.read(file, limit)
        content = data.lstrip() if _DECLARATION.match(data) else _UNDECLARED.sub("", self.files.text(file, limit))
        try:
            return etree.fromstring(content, etree.XMLParser(remove_comments=True))
        except etree.XMLSyntaxError as error:
            raise FuzzydistError(f"{self.files.key(file)} is not valid XML ({error.msg}). Correct it.") from error

    def refusal(self, file: str, cause: str | Exception) -> FuzzydistError:
        if isinstance(cause, Exception):
            cause = f"it lacks {cause}" if isinstance(cause, KeyError) else "it has another structure"
        return FuzzydistError(
            f"{self.files.key(file)} is not a {self.name} file: {cause}. Correct it, or name another."
        )

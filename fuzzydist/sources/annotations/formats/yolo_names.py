"""The names of YOLO's classes: in a `data.yaml`, or in a list such as `classes.txt`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from fuzzydist.errors import FuzzydistError, StorageError
from fuzzydist.sources.annotations.files import Files
from fuzzydist.sources.annotations.folder_names import holds_labels, name_of, twins, with_parents
from fuzzydist.storage.location import parent

YAML_BYTES = 1 << 20
YAML_SUFFIXES = (".yaml", ".yml")
_USUAL_YAML = ("data.yaml", "dataset.yaml", "data.yml", "dataset.yml")
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")
_LEVELS_UP = 2  # the names may lie this far above the source, as for dataset/images/train


@dataclass(frozen=True)
class Names:
    file: str
    by_number: dict[int, str]  # empty for a `data.yaml` that has only `nc`
    count: int | None = None


class ClassNames:
    """A `data.yaml` names the classes of all folders below it. Without one, the nearest list does."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self.top = ""  # the source's folder
        self.given: Names | None = None  # those of a `data.yaml` that is the source
        self.used: set[str] = set()  # the files that have given names
        self.numbered: set[str] = set()  # the folders whose classes have no names
        self._around = cache(self._find_around)

    def of(self, number: int, folder: str, where: str) -> str:
        """Return the name of a class in a folder of label files."""
        settings, listed = self._around(folder)
        names = settings if settings and settings.by_number else listed
        if names is None:
            if settings and settings.count is not None and number >= settings.count:
                raise FuzzydistError(
                    f"{where}: the class {number} is not below the nc of {settings.file}. Correct one."
                )
            self.numbered.add(folder)
            return str(number)
        if not (name := names.by_number.get(number, "").strip()):
            raise FuzzydistError(f"{where}: the class {number} has no name in {names.file}. Add it to the names.")
        # A `data.yaml` may rename the classes of a list. If it has them in another order, one of the two is wrong.
        if listed and (other := listed.by_number.get(number, name)) != name and other in names.by_number.values():
            raise FuzzydistError(
                f"{where}: the class {number} is {name} in {names.file}, but {other} in {listed.file}. "
                "Remove the file that is wrong."
            )
        self.used.add(names.file)
        return name

    def _find_around(self, folder: str) -> tuple[Names | None, Names | None]:
        """Return the nearest `data.yaml` and the nearest list."""
        levels = max(folder.count("/") - self.top.count("/"), 0) + _LEVELS_UP
        above = with_parents(folder, levels)
        folders = [folder, *twins(folder, holds_labels, ["images"])[:1], *above[1:]]
        settings = self.given or next((names for each in folders for names in self._settings_in(each)), None)
        if settings and settings.by_number:  # a list above it belongs to something else
            folders = [each for each in folders if f"{each}/".startswith(f"{parent(settings.file)}/")]
        return settings, next((names for each in folders for names in self._lists_in(each)), None)

    def _settings_in(self, folder: str) -> Iterator[Names]:
        others = sorted(name for name in self._files.entries(folder) if name.endswith(YAML_SUFFIXES))[:8]
        for file in self._present(folder, [*_USUAL_YAML, *others]):
            try:
                yield read_settings(self._files, file)[1]
            except FuzzydistError:
                if name_of(file) in _USUAL_YAML:  # any other may be a file of another kind
                    raise

    def _lists_in(self, folder: str) -> Iterator[Names]:
        others = sorted(name for name in self._files.entries(folder) if is_name_list(name))
        for file in self._present(folder, [*_NAME_LISTS, *others]):
            if names := _read_list(self._files, file):
                yield Names(file, names)

    def _present(self, folder: str, names: list[str]) -> Iterator[str]:
        for name in dict.fromkeys(names):
            with suppress(StorageError):  # the folders above may be closed to the user
                if self._files.size(file := f"{folder}/{name}") is not None:
                    yield file


def is_name_list(file: str) -> bool:
    return name_of(file).lower() in _NAME_LISTS or file.endswith(".names")


def read_settings(files: Files, file: str) -> tuple[dict[str, Any], Names]:
    """Return the keys of a `data.yaml`, and its names."""
    import yaml

    try:  # with this loader every value is text, as `no` and `007` may be the names of classes
        settings = yaml.load(files.text(file, YAML_BYTES), yaml.BaseLoader)
    except RecursionError:
        raise FuzzydistError(f"{file} is nested too deeply. Name another file.") from None
    except yaml.YAMLError as error:
        raise FuzzydistError(f"{file} is not valid YAML ({' '.join(str(error).split())[:200]}). Correct it.") from error
    settings = settings if isinstance(settings, dict) else {}
    names, count = settings.get("names", settings.get("classes")), settings.get("nc")
    count = int(count) if isinstance(count, str) and count.isdecimal() and len(count) < 10 else None
    if isinstance(names, str) and is_name_list(names):
        return settings, Names(file, _read_list(files, files.resolve(parent(file), names)), count)
    if isinstance(names, list) and names and count not in (None, len(names)):  # a lost comma would shift the classes
        raise FuzzydistError(f"{file} has {len(names)} names, but its nc is {count}. Correct one.")
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not names and count is not None:
        names = {}
    if not (isinstance(names, dict) and all(key.isdecimal() and isinstance(name, str) for key, name in names.items())):
        raise FuzzydistError(f"{file} is not YOLO's data.yaml, as it has no list of `names`. Name another file.")
    return settings, Names(file, {int(number): name for number, name in names.items()}, count)


def _read_list(files: Files, file: str) -> dict[int, str]:
    """Empty lines above the first name do not count. One between names stands for a number that is not used."""
    lines = files.text(file).lstrip().splitlines()
    return {number: line.strip() for number, line in enumerate(lines) if line.strip()}

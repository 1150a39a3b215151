"""Reading a location's annotations, with an account of each file and annotation: used, or why not."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError
from fuzzydist.options import SourceOptions
from fuzzydist.sources.accounts.account import USED, Account
from fuzzydist.sources.annotations.class_folders import TAKE_FOLDERS, are_classes, top_of
from fuzzydist.sources.annotations.files import files_at
from fuzzydist.sources.annotations.folder_names import holds_labels, name_of, without_suffix
from fuzzydist.sources.annotations.formats.base import Annotation, Format, Objects
from fuzzydist.sources.annotations.formats.registry import Formats
from fuzzydist.sources.annotations.formats.tables import METADATA, ROBOFLOW_FLAGS
from fuzzydist.sources.annotations.formats.voc import Voc
from fuzzydist.sources.annotations.formats.yolo_names import is_name_list
from fuzzydist.sources.annotations.matching import loose_stem, match_by_name, match_by_path
from fuzzydist.sources.annotations.scopes import FindScope
from fuzzydist.sources.annotations.unread import FolderLabels, unread_labels, unread_namesakes
from fuzzydist.sources.passed_over import EXCLUDED
from fuzzydist.sources.patterns import PathFilter
from fuzzydist.storage.base import kind_of
from fuzzydist.storage.location import is_s3, parent
from fuzzydist.storage.threads import map_ahead

log = logging.getLogger(__name__)

_FILES, _ANNOTATIONS = "annotation files", "annotations"
_NO_TEXT = re.compile("[\0\ud800-\udfff]")
_UNMATCHED = "without an image"
_UNREAD = (
    "If they hold the labels, write those as a table with the columns path and label, or export them as COCO. "
    f"{TAKE_FOLDERS}"
)
_SAME_NAME = "Give each the name and the folder of its image, or remove it, or --exclude it"


@dataclass
class Annotations:
    """The annotations at a location. The last two fields describe the latest reading."""

    location: str
    is_file: bool
    options: SourceOptions
    find_scope: FindScope
    complete: bool = True  # False if some of the images could not be listed
    kinds_read: Counter[str] | None = None  # the files that were read, by kind

    def read(self, account: Account, *, may_take_folders: bool) -> dict[str, Objects] | None:
        """Return the classes of each image by its key, or None if its folders are the classes."""
        reading = _Reading(self)
        found = reading.run(account, may_take_folders=may_take_folders)
        self.complete = reading.files.complete and not reading.scope.empty_splits
        self.kinds_read = Counter(kind_of(name_of(file)) for file in reading.used | reading.formats.yolo.names.used)
        return found


class _Reading:
    def __init__(self, given: Annotations) -> None:
        self.location, self.account = given.location, Account()
        self.files = files_at(given.location, given.is_file, given.options.encoding)
        self.formats = Formats(self.files)
        self.scope = given.find_scope(given.location, self.files, self.formats, self.account)
        self.root = top_of(given.location, self.files) if self.scope.is_folder else parent(given.location)
        self.paths = PathFilter.of(given.options, self.root)
        self.formats.yolo.names.top = self.root
        self.images = dict.fromkeys(self.scope.images)  # among which annotations have been looked for
        self.used: set[str] = set()  # files
        self.by_image: dict[str, tuple[Format, Annotation]] = {}
        self.missing: dict[str, Objects] = {}  # images of the source that are not there, and get a row that says so
        self.unmatched: list[Annotation] = []
        self.unreadable: list[Annotation] = []
        self.unreadable_documents: list[Annotation] = []
        self.matched: set[str] = set()  # the files that have an image

    def run(self, account: Account, *, may_take_folders: bool) -> dict[str, Objects] | None:
        by_format = self._read_files()
        has_numbers = bool(self.formats.yolo.names.numbered)  # then any other format is preferred, for its names
        for kind in sorted(self.formats.every.values(), key=lambda kind: has_numbers and kind is self.formats.yolo):
            self._match(kind, by_format[kind])
        objects = {image: each.objects for image, (_, each) in self.by_image.items()}
        if may_take_folders and self.scope.has_own_images:
            is_metadata = any(name_of(file).lower() in (*METADATA, ROBOFLOW_FLAGS) for file in self.used)
            images = [image for image in self.scope.images if self.paths.takes(image)]
            if are_classes(self.root, images, objects, account, is_metadata=is_metadata):
                self._account_beside_folders(account, images)
                self._account_for_unread(account)
                return None
        if self.scope.has_own_images and not self.by_image:
            self._account_for_unread(account)
        objects |= self._without_annotation()
        self._account_for_rest(objects)
        account.extend(self.account.lines())
        return {self.files.key(image): found for image, found in (self.missing | objects).items()}

    def _read_files(self) -> dict[Format, list[Annotation]]:
        files, known = self.scope.annotation_files, self.scope.format
        is_sniffed = known is None or known is self.formats.yolo
        by_format: dict[Format, list[Annotation]] = defaultdict(list)
        others, kinds = [], dict[tuple[str, str], Format]()
        for file, kind, found in self._each((file, None if is_sniffed else known) for file in files):
            if kind is None:
                others.append(file)
                continue
            by_format[kind] += found
            if kind.is_per_image:
                kinds[parent(file), kind_of(file)] = kind
        # An empty or spoilt file is known by the files beside it.
        guessed, has_yolo = [], known is self.formats.yolo or self.formats.yolo in by_format
        for file in others:
            kind = kinds.get((parent(file), kind_of(file)))
            if not kind and has_yolo and kind_of(file) == ".txt":
                is_in_place = self.files.size(file) == 0 or any(map(holds_labels, file.split("/")[-3:-1]))
                kind = self.formats.yolo if is_in_place else None
            if kind and not is_name_list(file):
                guessed.append((file, kind))
            elif not is_name_list(file) and self.scope.is_folder:
                self.account.name("other files", "that hold no annotations", [self._shown(file)])
        for _, kind, found in self._each(guessed):
            assert kind
            for each in found:
                each.is_sure = False
            by_format[kind] += found
        return by_format

    def _each(
        self, files: Iterable[tuple[str, Format | None]]
    ) -> Iterator[tuple[str, Format | None, list[Annotation]]]:
        """Read each file in its format, or in the one that it seems to have."""

        def read(pair: tuple[str, Format | None]) -> tuple[str, Format | None, list[Annotation], Account]:
            file, account = pair[0], Account()
            kind = pair[1] or self.formats.of(file)
            try:
                return file, kind, [_checked(each) for each in kind.read(file, account)] if kind else [], account
            except FuzzydistError as error:
                self._raise_if_fatal(error, file)
                return file, kind, [Annotation(file, None, problem=str(error))], Account()

        for file, kind, found, account in map_ahead(read, files, 32) if is_s3(self.location) else map(read, files):
            self.account.extend(account.lines())
            yield file, kind, found

    def _raise_if_fatal(self, error: FuzzydistError, file: str) -> None:
        """Without the file that is the source there is nothing to list. Any other only gives no labels."""
        if file == self.location or (isinstance(error, StorageError) and error.kind == ErrorKind.UNAVAILABLE):
            raise error

    def _match(self, kind: Format, annotations: list[Annotation]) -> None:
        if kind.is_per_image:
            match_by_name(annotations, self.scope.images)
            starts = dict[str, str]()
        else:
            annotations, starts = self._match_documents(annotations)
        # An excluded file gives way to any other.
        for each in sorted(annotations, key=lambda each: self.paths.excludes(each.file)):
            if each.images:
                self.matched.add(each.file)
                self._take(kind, each)
            elif not each.is_sure:
                self.account.name("other files", "that hold no annotations", [self._shown(each.file)])
            elif self.paths.excludes(each.file):
                self.account.count(_ANNOTATIONS, EXCLUDED)
            elif each.problem:
                self.unreadable.append(each)
                self.unreadable_documents += [] if kind.is_per_image else [each]
            else:
                image = (
                    self.files.resolve(starts[each.file], each.path) if starts else f"{without_suffix(each.file)}.jpg"
                )
                if self.paths.takes(image):
                    self.unmatched.append(each)
                else:
                    self.account.count(_ANNOTATIONS, EXCLUDED)
                if isinstance(kind, Voc) or each.file == self.location or each.file.endswith(".coco.json"):
                    self.missing[image] = each.objects

    def _match_documents(self, annotations: list[Annotation]) -> tuple[list[Annotation], dict[str, str]]:
        """Return the annotations, and for each file the folder where its paths start."""
        by_file, starts = defaultdict(list), {}
        for each in annotations:
            by_file[each.file].append(each)
        for file, found in by_file.items():
            try:
                if not found[0].problem:
                    starts[file], searched = match_by_path(found, self.files)
                    self.images.update(dict.fromkeys(() if self.scope.has_own_images else searched))
                if file == self.location and not any(each.images for each in found):
                    raise FuzzydistError(
                        f"The images of {file}, such as {found[0].path}, are neither in its folder nor in one beside "
                        "it, or several have the same name. Put the file above its images, or correct its paths."
                    )
            except FuzzydistError as error:
                self._raise_if_fatal(error, file)
                by_file[file] = [Annotation(file, None, problem=str(error))]
        return [each for found in by_file.values() for each in found], starts

    def _take(self, kind: Format, each: Annotation) -> None:
        listed, outcome = self.scope.listed, "of images outside the source"
        for image in each.images:
            is_outside = self.scope.has_own_images and not image.startswith(f"{self.location}/")
            if is_outside or (listed is not None and image not in listed):
                continue
            first_kind, first = self.by_image.setdefault(image, (kind, each))
            is_excluded = not self.paths.takes(image)
            if first is each or first.file == each.file:
                if first is not each and each.objects is not None:
                    first.objects = (first.objects or set()) | each.objects
                outcome = EXCLUDED if is_excluded else USED
                self.used.add(each.file)
            elif first_kind is not kind or is_excluded or self.paths.excludes(each.file) or each.objects is None:
                outcome = "of images that another file annotates"
            elif first.objects in (None, each.objects):
                first.objects, outcome = each.objects, "that repeat another"
            else:
                remedy = "Name one of the files as the source, or --exclude the other"
                pair = f"{self._shown(image)} in {self._shown(first.file)} and {self._shown(each.file)}"
                self.account.name(_ANNOTATIONS, "that contradict another", [pair], remedy)
                return
        if each.problem and outcome == USED:
            self.unreadable.append(each)
        else:
            self.account.count(_ANNOTATIONS, outcome)

    def _without_annotation(self) -> dict[str, Objects]:
        """In YOLO, an image without a file has no objects. But a folder without any is not annotated."""
        folders = {parent(image) for image, (kind, _) in self.by_image.items() if kind is self.formats.yolo}
        listed = self.scope.listed
        images = (self.scope.images if folders else ()) if listed is None else listed
        return {
            image: set() if parent(image) in folders and image in self.images else None
            for image in images
            if image not in self.by_image
        }

    def _account_for_rest(self, objects: dict[str, Objects]) -> None:
        account, listed, names = self.account, self.scope.listed, self.formats.yolo.names
        images = (image for image in self.images if listed is None or image in listed)
        spare = [image for image in images if image not in self.by_image and self.paths.takes(image)]
        # A leftover copy of an annotation cannot be meant for an image that has none, unless that has its name too.
        annotated = set(map(loose_stem, self.by_image)) - set(map(loose_stem, spare)) if self.unmatched else set()
        for each in self.unmatched:
            is_copy = loose_stem(each.path or without_suffix(each.file)) in annotated
            remedy = f"Some images have no annotation, such as {self._shown(spare[0])}. {_SAME_NAME}" if spare else None
            shown = f"{each.path} in {self._shown(each.file)}" if each.path else self._shown(each.file)
            account.name(_ANNOTATIONS, _UNMATCHED, [shown], None if is_copy else remedy)
        account.count(_FILES, USED, len(self.used - {each.file for each in self.unreadable}))
        self._account_for_unreadable(account, "Such files can also be left out with --exclude")
        account.name("lists of classes", USED, sorted(map(self._shown, names.used)))
        if self.scope.empty_splits:
            has_others = any(
                line["outcome"] in (_UNMATCHED, "of images outside the source") for line in account.lines()
            )
            remedy = "Some label files are in no split. Correct the path, or remove the key" if has_others else None
            account.name("splits", "with no images", self.scope.empty_splits, remedy)
        absent = [self._shown(image) for image in listed or () if image not in self.images]
        account.name("listed images", "that are not there", absent)
        self._account_for_namesakes(spare)
        negatives = [self._shown(image) for image in spare if objects.get(image) is not None]
        account.name("images", 'with no label file, and so "none of these"', negatives)
        if self.scope.is_folder or listed is not None:
            account.name(
                "images", "with no annotation", [self._shown(uri) for uri in spare if objects.get(uri) is None]
            )
        if len(negatives) > len(objects) / 2:
            text = '%d of the %d images in %s have no label file. As in YOLO, they count as "none of these".'
            log.warning(text, len(negatives), len(objects), self.location)
        self._account_for_numbers()

    def _account_for_namesakes(self, spare: list[str]) -> None:
        """An image is only without a YOLO file if no other file seems to be meant for it."""
        yolo = self.formats.yolo
        if self.scope.format is yolo or any(kind is yolo for kind, _ in self.by_image.values()):
            known = self.matched | {each.file for each in (*self.unmatched, *self.unreadable)}
            found = (file for file in unread_namesakes(spare, self.files, self.formats) if file not in known)
            shown = [self._shown(file) for file in found if not self.paths.excludes(file)]
            remedy = "Make each a YOLO file that ends in .txt, in the folder of its image's labels, or --exclude it"
            self.account.name(_FILES, "not read, of images that have no other", shown, remedy)

    def _account_for_numbers(self) -> None:
        yolo = self.formats.yolo
        taken = [pair for image, pair in self.by_image.items() if self.paths.takes(image)]
        numbered = {parent(each.file) for kind, each in taken if kind is yolo} & yolo.names.numbered
        if numbered and any(not name.isdecimal() for _, each in taken for name in each.objects or ()):
            remedy = "Other images' classes have names. Put a classes.txt in each of these folders, or --exclude it"
            self.account.name("folders", "with no list of classes", sorted(map(self._shown, numbered)), remedy)
        elif numbered:
            self.account.name("lists of classes", "missing, so the classes are numbers", ["data.yaml or classes.txt"])

    def _account_for_unread(self, account: Account) -> None:
        files = (file for file in unread_labels(self.location, self.files, self.formats) if file not in self.matched)
        shown = [self._shown(file) for file in files if not self.paths.excludes(file)]
        account.name("files", "that seem to hold labels, and are not read", shown, _UNREAD)

    def _account_beside_folders(self, account: Account, images: list[str]) -> None:
        """Folders are classes only for want of annotations if most of those could not be used."""
        lost = [*self.unmatched, *self.unreadable]
        folders = FolderLabels(self.root, images if self.unreadable_documents else (), self.files)
        is_doubted = any(folders.are_doubted_by(each.file, if_unknown=True) for each in self.unreadable_documents)
        if not self.by_image and (is_doubted or len(lost) >= len(images) / 2):
            shown = [self._shown(each.file) for each in self.unmatched]
            account.name(_ANNOTATIONS, _UNMATCHED, shown, f"{_SAME_NAME}. {TAKE_FOLDERS}")
            self._account_for_unreadable(account, TAKE_FOLDERS)
        else:
            files = sorted(map(self._shown, self.used | {each.file for each in lost}))
            account.name(_FILES, "not used, as the class folders give the labels", files)
        self.used = set()

    def _account_for_unreadable(self, account: Account, otherwise: str) -> None:
        if problems := [each for each in self.unreadable if not self.paths.excludes(each.file)]:
            first = min(each.problem or "" for each in problems)
            shown = sorted(self._shown(each.file) for each in problems)
            account.name(_FILES, "that cannot be read", shown, f"{first} {otherwise}")
            text = "%d annotation files in %s cannot be used, and give no labels. The first is %s"
            log.warning(text, len(problems), self.location, first)
        account.count(_FILES, EXCLUDED, len(self.unreadable) - len(problems))

    def _shown(self, uri: str) -> str:
        return uri.removeprefix(f"{self.root}/")


def _checked(annotation: Annotation) -> Annotation:
    if odd := next(filter(_NO_TEXT.search, [annotation.path, *(annotation.objects or ())]), None):
        raise FuzzydistError(f"{annotation.file} has the name {odd!a}, which is not valid text. Correct it.")
    if annotation.objects:
        annotation.objects = {unicodedata.normalize("NFC", name.strip()) for name in annotation.objects} - {""}
    return annotation

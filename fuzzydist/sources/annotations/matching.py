"""Finding the image that an annotation is about. Where two images fit equally well, it gets neither."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TypeVar
from urllib.parse import unquote

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.annotations.files import Files, is_image, subfolders
from fuzzydist.sources.annotations.folder_names import (
    holds_labels,
    holds_photos,
    name_of,
    place_of,
    split_kind,
    with_parents,
    without_suffix,
)
from fuzzydist.sources.annotations.formats.base import Annotation
from fuzzydist.sources.container_registry import container_kinds, split_key
from fuzzydist.storage.location import parent

K = TypeVar("K")
V = TypeVar("V")

_IMAGES_TRIED, _FOLDERS_TRIED = 5, 40
_DERIVED = re.compile(r"mask|seg|depth|thumb|label|annot|overlay|preview|(?<![a-z])gt(?![a-z])", re.IGNORECASE)


def loose_stem(path: str) -> str:
    """Return what is left of a file's name after a tool has percent-encoded it, or changed its case or its suffix."""
    return unicodedata.normalize("NFC", unquote(_stem(path))).strip().casefold()


def loose_name(path: str) -> str:
    return _names(path)[-1]


def _stem(path: str) -> str:
    name = name_of(path.replace("\\", "/"))
    return without_suffix(name) if is_image(name) else name


def _exact_stem(path: str) -> str:
    return unicodedata.normalize("NFC", _stem(path))


def match_by_name(annotations: Sequence[Annotation], images: Sequence[str]) -> None:
    """Match files that are named after their images, in the same folder or in its twin.

    A file's own name counts first, because the name inside it is often that of an image since renamed.
    """
    place = cache(place_of)

    def own(each: Annotation) -> str:
        return without_suffix(each.file)

    def free(form: Callable[[str], str]) -> Iterable[tuple[str, str]]:
        taken = {image for each in annotations for image in each.images}
        return ((form(image), image) for image in images if image not in taken)

    for name, form in ((own, _exact_stem), (own, loose_stem), (lambda each: each.path, loose_stem)):
        if not (left := [each for each in annotations if not each.images]):
            return
        index = _grouped(((place(parent(image)), stem), image) for stem, image in free(form))
        for each in left:
            each.images = _likeliest(each, index.get((place(parent(each.file)), form(name(each))), []))
    # One side may have subfolders that the other lacks. Then the name must be unique, on both sides.
    left = [each for each in annotations if not each.images and each.is_sure]
    matched_folders = {parent(image) for each in annotations for image in each.images}
    index_by_stem = (
        _grouped(pair for pair in free(loose_stem) if parent(pair[1]) not in matched_folders) if left else {}
    )
    stems = Counter(loose_stem(own(each)) for each in left)
    for each in left:
        if stems[stem := loose_stem(own(each))] == 1 and len(found := index_by_stem.get(stem, [])) == 1:
            one, other = set(place(parent(each.file))), set(place(parent(found[0])))
            each.images = found if one <= other or other <= one else []


def _likeliest(annotation: Annotation, images: list[str]) -> list[str]:
    """A label file of `a` is that of both `a.jpg` and `a.png`, unless it says which one it means."""
    names = (name_of(without_suffix(annotation.file)), name_of(annotation.path.replace("\\", "/")))
    images = [image for image in images if parent(image) == parent(annotation.file)] or images
    if len(set(map(parent, images))) > 1 or len(set(map(_exact_stem, images))) > 1:
        return []
    return [image for image in images if name_of(image) in names] or (images[:1] if annotation.path else images)


def match_by_path(annotations: Sequence[Annotation], files: Files) -> tuple[str, list[str]]:
    """Match the images that one file names. Return where its paths start, and the images that were searched."""
    file = annotations[0].file
    here, names_in = parent(file), cache(lambda folder: frozenset(files.names(folder)))
    found = _folder_of(file, [each.path for each in annotations], files)
    expected = {each: files.resolve(found or here, each.path) for each in annotations}
    for each, uri in expected.items():
        if name_of(uri) in names_in(parent(uri)) or ("#" in uri and split_key(uri, container_kinds())):
            each.images = [uri]
        elif not uri.isascii() and (spelling := files.spelling(uri)):
            each.images = [spelling]
    if not (left := [each for each in annotations if not each.images]):
        return found or here, []
    beside = [parent(here) if holds_labels(name_of(here)) else f"{parent(here)}/images"]
    searched = files.below(found or here) or files.below(beside[0])
    taken = {image for each in annotations for image in each.images}
    index = _grouped((loose_stem(image), image) for image in searched if image not in taken)
    folders, names = set(map(parent, searched)), Counter(map(loose_stem, searched))
    for each in left:
        candidates = index.get(loose_stem(each.path), [])
        if (folder := parent(expected[each])) in folders:  # an image of that name elsewhere is another one
            candidates = [image for image in candidates if parent(image) == folder]
        else:
            is_unique = names[loose_stem(each.path)] == 1 and not _has_masks(candidates, here)
            candidates = [uri for uri in candidates if _may_be(each.path, uri, here, len(folders) == 1 or is_unique)]
        fits = _grouped((_common_tail(each.path, image), image) for image in candidates)
        each.images = best if fits and len(best := fits[max(fits)]) == 1 else []
    claims = _grouped((each.images[0], each) for each in left if each.images)
    for rivals in claims.values():
        for each in rivals if len({each.path for each in rivals}) > 1 else ():
            each.images = []
    return found or here, searched


def _names(path: str) -> list[str]:
    return unicodedata.normalize("NFC", unquote(path)).replace("\\", "/").casefold().split("/")


def _common_tail(written: str, image: str) -> int:
    pairs = zip(reversed(_names(written)), reversed(_names(image)), strict=False)
    return next((at for at, (one, other) in enumerate(pairs) if one != other), len(_names(written)))


def _has_masks(images: list[str], here: str) -> bool:
    """Whether a folder's name says that it holds masks, thumbnails or the like."""
    return any(_DERIVED.search(parent(image).removeprefix(here).removeprefix(parent(here))) for image in images)


def _may_be(written: str, image: str, here: str, has_no_rival: bool) -> bool:
    """Whether a path with another machine's folders may mean an image that has its name. A mask may have that too."""
    *stated, name = _names(written)
    own = [each.casefold() for each in place_of(parent(image))[len(place_of(here)) :]]
    kinds = [set(filter(None, map(split_kind, folders))) for folders in (stated[-2:], own)]
    if all(kinds) and kinds[0].isdisjoint(kinds[1]):
        return False
    if name != loose_name(image) and own and own[-1] not in stated:
        return False
    return not own or own[-1] in stated or has_no_rival or all(map(holds_photos, stated))


def _folder_of(file: str, paths: list[str], files: Files) -> str | None:
    """A file does not say where its paths start. That is looked for in and beside its folder."""
    here = parent(file)
    tried = paths[:: max(len(paths) // _IMAGES_TRIED, 1)][: _IMAGES_TRIED - 1] + paths[-1:]

    def count_in(folder: str) -> int:
        return sum(files.spelling(files.resolve(folder, path)) is not None for path in tried)

    if count_in(here) == len(tried):
        return here
    split = without_suffix(name_of(file)).rpartition("_")[2]  # as in instances_train2017.json
    tops = with_parents(here, 1)
    inner = (f"/{split}", f"/images/{split}", f"/{split}/images", "/images", "/data", "")
    usual = {top + each: count_in(top + each) for top in tops for each in inner}
    if any(usual.values()):
        return max(usual, key=usual.__getitem__)
    if any(map(is_image, files.entries(here))):  # the folder beside it is another split or batch
        return None
    # Any other folder is taken only if it is the only one with such names, as masks may have them too.
    others = [f"{top}/{name}" for top in tops for name in subfolders(files.entries(top))]
    if len(found := list(filter(count_in, others[:_FOLDERS_TRIED]))) > 1 and not _are_spread(found, tried, files):
        raise FuzzydistError(
            f"The images of {files.key(file)}, such as {tried[0]}, are in both {found[0]} and {found[1]}. "
            "Put the file in the folder of its images."
        )
    return found[0] if len(found) == 1 and count_in(found[0]) == len(tried) else None


def _are_spread(folders: list[str], paths: list[str], files: Files) -> bool:
    """Whether each image is in only one of the folders."""
    return all(sum(bool(files.spelling(files.resolve(each, path))) for each in folders) < 2 for path in paths)


def _grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups

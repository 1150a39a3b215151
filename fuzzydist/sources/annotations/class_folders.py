"""Deciding whether the folders of annotated images are classes, or only batches."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from fuzzydist.sources.accounts.account import Account
from fuzzydist.sources.annotations.files import Files, subfolders
from fuzzydist.sources.annotations.folder_names import is_layout, split_kind
from fuzzydist.sources.annotations.formats.base import Objects
from fuzzydist.sources.sheets import fold

TAKE_FOLDERS = "If the folders are the classes, give --label-depth 1"
_CHOOSE = f"{TAKE_FOLDERS}. To learn from the annotations, give the folder to --labels, with --no-source-labels"


def top_of(folder: str, files: Files) -> str:
    """A zip of one folder with subfolders stands for that folder."""
    images = files.below(folder) if files.key(f"{folder}/") != f"{folder}/" else []
    paths = [image[len(folder) + 1 :].split("/") for image in images]
    is_wrapped = len({path[0] for path in paths}) == 1 and any(len(path) > 2 for path in paths)
    return f"{folder}/{paths[0][0]}" if is_wrapped else folder


def has_split_folders(folder: str, files: Files) -> bool:
    """Whether a folder has only splits, such as `train` and `valid`, with the same class folders in them."""
    splits = subfolders(files.entries(folder))
    kinds = set(map(split_kind, splits))
    if None in kinds or "tra" not in kinds or (len(kinds) == 1 and "README.roboflow.txt" not in files.entries(folder)):
        return False
    inner = {split: set(subfolders(files.entries(f"{folder}/{split}"))) for split in splits}
    classes = set().union(*(names for split, names in inner.items() if split_kind(split) == "tra"))
    real = {name for name in classes if not is_layout(name)}
    return bool(real) and classes - real <= {"train"} and all(not names or names & real for names in inner.values())


def are_classes(
    top: str, images: Sequence[str], objects: Mapping[str, Objects], account: Account, *, is_metadata: bool
) -> bool:
    """Whether the folders below `top` give the labels, and not the `objects`. A doubt is a fault in the `account`.

    Annotations that are the folder's own `metadata` always count, if they cover all of its images.
    """
    folder_of = {image: image[len(top) + 1 :].rpartition("/")[0].partition("/")[0] for image in images}
    sizes = Counter(name for name in folder_of.values() if name and not is_layout(name))
    annotated = {image: found for image, found in objects.items() if found is not None and image in folder_of}
    inside = {image: found for image, found in annotated.items() if folder_of[image] in sizes}
    is_covered = len(inside) == sizes.total()
    is_in_layout = any(is_layout(folder_of[image]) for image in annotated)
    if not sizes or is_in_layout or len(annotated) - len(inside) >= sizes.total():
        return False
    if not inside:
        return True
    if len(sizes) > 1 and not (is_metadata and is_covered):
        names = set(map(fold, sizes))
        classes = {image: set(map(fold, found)) for image, found in inside.items()}
        if names & set().union(*classes.values()):
            odd = [image for image, found in classes.items() if found & names and fold(folder_of[image]) not in found]
            account.name("images", "annotated with the name of another class folder", odd, _CHOOSE)
            return True
        if not is_metadata and _are_numbered_alike(inside, folder_of):
            return True
        if len(inside) < sizes.total() / 2:
            account.name("folders", "in which most images have no annotation", sorted(sizes), _CHOOSE)
    account.name("folders", "not taken for classes", sorted(sizes))
    return False


def _are_numbered_alike(objects: Mapping[str, set[str]], folder_of: Mapping[str, str]) -> bool:
    """Whether the classes have no names, and each folder has only one."""
    numbers = defaultdict[str, set[str]](set)
    for image, found in objects.items():
        numbers[folder_of[image]] |= found
    return all(len(each) <= 1 and all(map(str.isdecimal, each)) for each in numbers.values())

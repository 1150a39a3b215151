"""Deciding whether the folders of annotated images are classes, or only batches."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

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


def first_folder(top: str, uri: str) -> str:
    return uri[len(top) + 1 :].rpartition("/")[0].partition("/")[0]


def are_one_to_one(pairs: Collection[tuple[str, str]]) -> bool:
    return len(set(pairs)) == len({one for one, _ in pairs}) == len({other for _, other in pairs})


def are_classes(
    top: str, images: Sequence[str], objects: Mapping[str, Objects], account: Account, *, is_metadata: bool
) -> bool:
    """Whether the folders below `top` give the labels, and not the `objects`. A doubt is a fault in the `account`."""
    folder_of = {image: first_folder(top, image) for image in images}
    sizes = Counter(name for name in folder_of.values() if name and not is_layout(name))
    annotated = {image: found for image, found in objects.items() if found is not None and image in folder_of}
    inside = {image: found for image, found in annotated.items() if folder_of[image] in sizes}
    is_in_layout = any(is_layout(folder_of[image]) for image in annotated)
    if not sizes or is_in_layout or len(annotated) - len(inside) >= sizes.total():
        return False
    if not inside:
        return True
    if len(sizes) > 1:
        names = set(map(fold, sizes))
        classes = {image: set(map(fold, found)) for image, found in inside.items()}
        if names & set().union(*classes.values()):
            odd = [image for image, found in classes.items() if found & names and fold(folder_of[image]) not in found]
            account.name("images", "annotated with the name of another class folder", odd, _CHOOSE)
            if is_metadata and not odd:
                more = [image for image, found in classes.items() if found - names]
                account.name("images", "whose metadata have classes that are no folders", more, _CHOOSE)
            return True
        if _keep_folders(inside, folder_of, account, is_metadata=is_metadata):
            return True
        if len(inside) < sizes.total() / 2:
            account.name("folders", "in which most images have no annotation", sorted(sizes), _CHOOSE)
    account.name("folders", "not taken for classes", sorted(sizes))
    return False


def _keep_folders(
    objects: Mapping[str, set[str]], folder_of: Mapping[str, str], account: Account, *, is_metadata: bool
) -> bool:
    """Whether annotations that name no folder tell the images apart no better than the folders do."""
    by_folder = defaultdict[str, set[str]](set)
    for image, found in objects.items():
        by_folder[folder_of[image]] |= found
    classes = set[str]().union(*by_folder.values())
    are_alike = all(len(each) <= 1 for each in by_folder.values())
    if are_alike and all(map(str.isdecimal, classes)):
        pairs = [(folder, name) for folder, each in by_folder.items() for name in each]
        if not is_metadata or are_one_to_one(pairs):
            return True
    if len(by_folder) < 2:
        return False
    if len(classes) <= 1:
        mixed = {folder_of[image] for image, found in objects.items() if not found and by_folder[folder_of[image]]}
        account.name("folders", "in which only some images have the annotations' one class", sorted(mixed), _CHOOSE)
        return True
    if all(map(split_kind, classes)):
        return True
    if are_alike and len(objects) > len(by_folder):
        account.name("folders", "that are each annotated with one class of another name", sorted(by_folder), _CHOOSE)
        return True
    return False

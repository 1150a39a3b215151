"""WebDataset's conventions: which files of a tar make up one sample, and the labels that its sidecars give."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from fuzzydist.errors import ErrorKind
from fuzzydist.sources.accounts.account import NAME_THE_ENCODING, USED, Account, AccountLine
from fuzzydist.sources.container import Member
from fuzzydist.sources.containers.names import distinct
from fuzzydist.sources.sheets import NO_LABEL, encoding_of, label_text
from fuzzydist.storage.base import kind_of

SIDECAR_SUFFIXES = (".cls", ".json")
SIDECAR_BYTES = 1 << 20
LABEL_CHARACTERS = 16_000  # of the labels of one image, to which a sidecar can be linked or shared at no cost
COMPANIONS = "masks and other companions"
_TOO_MANY_LABELS = f"its sidecars have more than {LABEL_CHARACTERS:,} characters of labels"
_COMPANION_FIELDS = frozenset(
    "seg segmentation mask masks alpha depth normal normals label labels gt thumb thumbnail".split()  # noqa: SIM905
)


@dataclass(frozen=True, eq=False)
class Entry:
    """An image or a sidecar in a tar, or a link to one."""

    name: str
    offset: int = 0
    size: int = 0
    version: str = ""
    labels: tuple[str, ...] = ()
    fault: str | None = None  # why a sidecar is too large to use
    target: str | None = None
    is_unreadable: bool = False  # of a sidecar that seems to hold labels

    @property
    def is_sidecar(self) -> bool:
        return self.name.lower().endswith(SIDECAR_SUFFIXES)

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def key(self) -> str:
        """WebDataset groups the files of a sample by their path up to the first dot of the name."""
        folder, slash, last = self.name.rpartition("/")
        return folder + slash + last.partition(".")[0]


@dataclass(frozen=True)
class _Stated:
    """What some sidecars say together."""

    labels: list[str] | None
    fault: str | None


def with_sidecar(entry: Entry, data: bytes, encoding: str | None) -> Entry:
    is_cls = entry.name.lower().endswith(".cls")
    try:
        content = data.decode(encoding_of(data, encoding))
        value = content.splitlines() if is_cls else json.loads(content, parse_float=str).get("label")
        stripped = list(map(label_text, value if isinstance(value, list) else [value]))
    except RecursionError:
        return replace(entry, fault="its .json sidecar is nested too deeply")
    except ValueError:
        return replace(entry, is_unreadable=is_cls or b'"label"' in data)
    except AttributeError:  # a sidecar of another kind
        return entry
    labels = tuple(dict.fromkeys(filter(None, stripped)))
    return replace(entry, fault=_TOO_MANY_LABELS) if _are_too_many(labels) else replace(entry, labels=labels)


def _are_too_many(labels: Iterable[str]) -> bool:
    return sum(len(label) + 1 for label in labels) > LABEL_CHARACTERS


def members_of(entries: list[Entry], tar: str) -> Iterator[Member | str | AccountLine]:
    """Yield the images in the tar's order, the kind of each file that is passed over, and the sidecars' account."""
    members: dict[Entry, Member] = {}
    for sample in _samples(entries):
        members |= _members_of_sample(sample)
    # An image that was appended again, unchanged, counts once.
    images = list({(entry.name, entry.version): entry for entry in entries if entry in members}.values())
    for entry, name in zip(images, distinct([image.name for image in images]), strict=True):
        yield replace(members[entry], name=name)
    yield from (kind_of(entry.name) if entry.is_sidecar else COMPANIONS for entry in entries if entry not in members)
    yield from _account(tar, [entry for entry in entries if entry.is_sidecar], members).lines()


def _account(tar: str, sidecars: list[Entry], members: dict[Entry, Member]) -> Account:
    account, keys = Account(), {image.key for image in members}
    has_spare_images = any(member.labels is None for member in members.values())
    for sidecar in sidecars:
        where = [f"{tar}#{sidecar.name}"]
        if sidecar.is_unreadable:
            account.name("sidecars", "that cannot be read", where, f"Correct them. {NAME_THE_ENCODING}, if need be")
        elif sidecar.fault:
            account.name("sidecars", "that are too large", where)
        elif not sidecar.labels:
            account.count("sidecars", "with no label")
        elif sidecar.key not in keys:
            remedy = "Some images have no sidecar. Give each sidecar the folder and the name of its image"
            account.name("sidecars", "without an image", where, remedy if has_spare_images else None)
        else:
            account.count("sidecars", "with the label -1" if set(sidecar.labels) <= set(NO_LABEL) else USED)
    return account


def _samples(entries: list[Entry]) -> Iterator[list[Entry]]:
    """Yield the files of each key. A key whose sidecars repeat, as in shards that were joined, has several samples."""
    by_key: dict[str, list[tuple[int, Entry]]] = defaultdict(list)
    for position, entry in enumerate(entries):
        by_key[entry.key].append((position, entry))
    for files in by_key.values():
        sidecars = [entry.name for _, entry in files if entry.is_sidecar]
        if len(set(sidecars)) == len(sidecars):
            yield [entry for _, entry in files]
            continue
        runs: list[dict[str, Entry]] = []
        for number, (position, entry) in enumerate(files):
            if not number or position != files[number - 1][0] + 1 or entry.name in runs[-1]:
                runs.append({})
            runs[-1][entry.name] = entry
        samples: list[list[Entry]] = []
        for run in runs:
            if samples and all(entry.is_sidecar for entry in run.values()):  # appended to correct a label
                samples[-1] += run.values()
            else:
                samples.append(list(run.values()))
        yield from samples


def _members_of_sample(sample: list[Entry]) -> dict[Entry, Member]:
    images = [entry for entry in sample if not entry.is_sidecar]
    sidecars: dict[str, dict[str, Entry]] = defaultdict(dict)  # by stem and name; of two with one name the later counts
    for entry in sample:
        if entry.is_sidecar:
            sidecars[entry.stem][entry.name] = entry
    # A sidecar that is named after one image, as `cam01.0.cls` or `cam01.0.jpg.json`, belongs to that image alone.
    own_stems = {stem for image in images if image.stem != image.key for stem in (image.stem, image.name)}
    shared = [each for stem, named in sidecars.items() if stem not in own_stems for each in named.values()]
    has_plain_image = any(image.stem == image.key for image in images)
    has_photo = any(not _is_named_as_companion(image) for image in images)
    members, of_sample = {}, _stated(shared)
    for image in images:
        own = [each for stem in {image.stem, image.name} & own_stems for each in sidecars[stem].values()]
        is_extra = has_plain_image and bool(shared) and image.stem != image.key and not own
        if not (is_extra or (has_photo and _is_named_as_companion(image))):
            members[image] = _member(image, image.stem if own else image.key, _stated(own), of_sample)
    return members


def _is_named_as_companion(image: Entry) -> bool:
    return not _COMPANION_FIELDS.isdisjoint(image.stem[len(image.key) :].lower().split("."))


def _member(image: Entry, sample_id: str, own: _Stated, shared: _Stated) -> Member:
    stated = own.labels or shared.labels
    labels = stated and [label for label in stated if label not in NO_LABEL]  # with -1, its folder gives none either
    member = Member(image.name, image.version, image.size, image.offset, sample_id, labels)
    member = replace(member, is_garbled="\\x" in image.name)
    if fault := own.fault or shared.fault:
        # The version differs from that of the image alone, so that the row is redone once the sidecar is mended.
        return replace(member, version=f"{image.version}-deep", error_kind=ErrorKind.TOO_LARGE, error=fault)
    return member


def _stated(sidecars: list[Entry]) -> _Stated:
    if _are_too_many((labels := _labels(sidecars)) or ()):
        return _Stated(None, _TOO_MANY_LABELS)
    return _Stated(labels, next((sidecar.fault for sidecar in sidecars if sidecar.fault), None))


def _labels(sidecars: list[Entry]) -> list[str] | None:
    """A `.cls` and a `.json` mean one class. The `.cls` counts, unless it has a number and the other a name."""
    of_cls, of_json = (
        sorted({label for each in sidecars if each.name.lower().endswith(suffix) for label in each.labels})
        for suffix in SIDECAR_SUFFIXES
    )
    are_numbers = [all(label.removeprefix("-").isdigit() for label in each) for each in (of_cls, of_json)]
    if are_numbers == [True, False]:
        return of_json
    return of_cls or of_json or None

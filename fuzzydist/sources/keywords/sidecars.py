"""Finding and reading the sidecars of a folder's images."""

from collections.abc import Iterable

from fuzzydist.sources.container_registry import container_kinds, split_key
from fuzzydist.sources.keywords.copies import untouched_copies
from fuzzydist.sources.keywords.embedded import embedded_keywords
from fuzzydist.sources.keywords.fields import ADDED_KEYWORDS, distinct_paths
from fuzzydist.sources.keywords.packet import NotXmpError, Packet
from fuzzydist.storage.base import File
from fuzzydist.storage.location import parent, storage

MOST_BYTES = 16 << 20  # of a sidecar


class FolderFiles:
    """One listing takes far fewer requests than asking for each sidecar. A folder inside an archive is not listed."""

    def __init__(self, folder: str, images: Iterable[str]) -> None:
        kinds = container_kinds()
        is_real = any("/" in uri and not split_key(uri, kinds) for uri in images)
        children = storage(folder).children(folder) if is_real else ()
        self.files = {f"{folder.rstrip('/')}/{name}": file for name, file in children if file}
        self.sidecars = {uri[:-4]: uri for uri in self.files if uri.lower().endswith(".xmp")}  # by what precedes .xmp

    def stem(self, image: str) -> str:
        """Return the NAME of its NAME.xmp. That of a.jpg.png would be the sidecar of a.jpg, so it keeps its ending."""
        stem = image.rpartition(".")[0]
        return stem if parent(stem) == parent(image) and stem not in self.files else image

    def sidecar_of(self, image: str) -> str | None:
        return self.sidecars.get(image) or self.sidecars.get(self.stem(image))


def read_sidecar(uri: str, file: File) -> tuple[Packet, str]:
    """Return it with its ETag."""
    if file.size > MOST_BYTES:
        raise NotXmpError(f"it has more than {MOST_BYTES:,} bytes")
    data, etag = storage(uri).read_with_etag(uri)
    return Packet(data), etag


def personal_paths(image: str, sidecar: Packet) -> list[list[str]]:
    """Return a person's keywords, each from the top of its hierarchy down. A sidecar's replace those in the image."""
    copies = untouched_copies(sidecar)
    own = {field: items for field, items in sidecar.personal_keywords().items() if field not in copies}
    keywords, ours = own or embedded_keywords(image), sidecar.items(ADDED_KEYWORDS)
    return [path for path in distinct_paths(keywords) if path[-1] and path[-1] not in ours]

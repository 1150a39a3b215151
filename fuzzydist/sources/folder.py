"""Image files as a source: a folder or S3 prefix with the containers in it, or a single image."""

from collections.abc import Iterator

import pyarrow as pa

from fuzzydist.options import SourceOptions
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.source import Source
from fuzzydist.sources.walking import list_folder
from fuzzydist.storage.base import IMAGE_SUFFIXES, RAW_SUFFIXES
from fuzzydist.storage.location import storage


class Folder(Source):
    description = "a folder"
    when_empty = "holds no images. Check the path: JPEG, PNG, WebP, TIFF, BMP, GIF, AVIF, HEIC and raw files are read"

    @classmethod
    def recognises(cls, location: str, is_file: bool, options: SourceOptions, cache: MemberCache) -> bool:
        return not is_file

    def batches(self) -> Iterator[pa.Table]:
        return list_folder(self)


class OneImage(Source):
    description, suffixes = "an image", (*IMAGE_SUFFIXES, *RAW_SUFFIXES)

    def batches(self) -> Iterator[pa.Table]:
        if file := storage(self.location).stat(self.location):
            yield self.batch([{"uri": self.location, "version": file.version, "size": file.size, "source_labels": []}])

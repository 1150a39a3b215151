"""A video as a container of frames.

Listing one means decoding it. So it is scanned in pieces, side by side, and each piece is remembered by itself. A run
that is killed loses only the pieces in progress.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from fuzzydist.errors import ErrorKind, ImageError
from fuzzydist.sources.container import Container, Member, changed, current_file, no_such_member
from fuzzydist.sources.listing import Record
from fuzzydist.sources.member_cache import ContainerFile, MemberCache, Members
from fuzzydist.sources.passed_over import LIVE_PHOTOS, VIDEO_SUFFIXES
from fuzzydist.sources.videos.keys import frame_name, split_frame
from fuzzydist.storage.location import storage

PIECE_SECONDS = 120
LIVE_PHOTO_SECONDS = 6  # the clip of a live photo is no longer
_PHOTO_SUFFIXES = (".HEIC", ".JPG", ".heic", ".jpg", ".JPEG", ".jpeg", ".HEIF", ".heif")
_LEAST_PIECE_BYTES = 1000  # which bounds the pieces of a file that declares an absurd length
_MISSING_SECONDS = 2  # a video that lacks more than this is damaged
_GROUP_FRAMES, _GROUP_GAP_SECONDS = 32, 5
_PIECE = "#piece="


class Video(Container):
    description, suffixes = "a video", VIDEO_SUFFIXES

    @classmethod
    def known_members(cls, cache: MemberCache, files: list[ContainerFile]) -> Iterator[tuple[ContainerFile, Members]]:
        """A long video's own scan lists its pieces. A dry run decodes nothing, and counts a new one as one frame."""
        glance = cls.glance if cache.writable else cls._undecoded
        long: dict[str, tuple[ContainerFile, list[ContainerFile]]] = {}
        for file, members in cache.members(cls.scan, files, glance):
            if pieces := [key for key in members.listing["uri"].to_pylist() if key.startswith(file.uri + _PIECE)]:
                long[file.uri] = file, [replace(file, uri=key) for key in pieces]
            else:
                yield file, members
        found = {}
        for piece, members in cache.members(
            cls._scan_piece, [each for _, own in long.values() for each in own], glance
        ):
            found[piece] = members
            cache.save_empty()  # or a black piece would be decoded again after a kill
        for file, own in long.values():
            yield file, cls._joined(file, [found[piece] for piece in own])

    @classmethod
    def scan(cls, file: ContainerFile) -> Members:
        return _as_complete(super().scan(file))

    @classmethod
    def list_members(cls, file: ContainerFile) -> Iterator[Member | str]:
        from fuzzydist.sources.videos.decoding import open_clip

        with open_clip(file) as clip:
            duration = clip.duration
        pieces = min(math.ceil(duration / PIECE_SECONDS), file.size // _LEAST_PIECE_BYTES)
        if 0 < duration <= LIVE_PHOTO_SECONDS and _has_photo(file.uri):
            yield LIVE_PHOTOS
        elif pieces > 1:
            starts = range(0, pieces * PIECE_SECONDS, PIECE_SECONDS)
            for start, stop in itertools.pairwise([*starts, math.inf]):
                yield Member(f"{_PIECE[1:]}{start},{stop}", file.version, 0)
        else:
            yield from _frames(file, 0, math.inf)

    @classmethod
    def read_member(cls, uri: str, name: str) -> bytes:
        """Any time names the frame that stands for its second, or else the next one."""
        if (key := split_frame(f"{uri}#{name}")) is None or not (found := _pictures(current_file(uri), [key[1]])):
            raise no_such_member(uri, name)
        return found[0]

    @classmethod
    def extends_group(cls, group: list[Record], member: Record) -> bool:
        return len(group) < _GROUP_FRAMES and 0 < member["offset"] - group[-1]["offset"] <= _GROUP_GAP_SECONDS

    @classmethod
    def read_group(cls, group: list[Record]) -> Sequence[bytes | ImageError]:
        file = current_file(group[0]["origin"])
        found = _pictures(file, [each["offset"] for each in group]) if file.version == group[0]["version"] else []
        return [*found, *[changed("video")] * (len(group) - len(found))]

    @classmethod
    def _scan_piece(cls, piece: ContainerFile) -> Members:
        uri, _, span = piece.uri.rpartition(_PIECE)
        file, (start, stop) = replace(piece, uri=uri), span.split(",")
        return _as_complete(cls.collected(file, _frames(file, int(start), float(stop))))

    @classmethod
    def _undecoded(cls, file: ContainerFile) -> Members:
        uri, _, span = file.uri.partition(_PIECE)
        return cls.collected(replace(file, uri=uri), [_member(file, int(span.partition(",")[0] or 0))])

    @classmethod
    def _joined(cls, file: ContainerFile, pieces: list[Members]) -> Members:
        """Several pieces may have the video's error row."""
        rows = pa.concat_tables(piece.listing.replace_schema_metadata() for piece in pieces)
        if not len(rows):
            return cls.collected(file, [_black(file)])
        firsts = {uri: number for number, uri in reversed(list(enumerate(rows["uri"].to_pylist())))}
        return Members(rows.take(sorted(firsts.values())), Counter(), all(piece.complete for piece in pieces))


def _frames(file: ContainerFile, start: int, stop: float) -> Iterator[Member]:
    from fuzzydist.sources.videos.changes import telling_times
    from fuzzydist.sources.videos.decoding import damaged, open_clip

    with open_clip(file) as clip:
        times = list(telling_times(clip.frames(start, stop)))
    yield from (_member(file, time) for time in times)
    if not times and clip.decoded and (start, stop) == (0, math.inf):
        yield _black(file)
    if not (clip.decoded or start):
        raise damaged(file, "no frame can be decoded")
    if clip.ends_at is not None and clip.ends_at < clip.duration - _MISSING_SECONDS:
        raise damaged(file, f"its data end before its length of {clip.duration:,.0f} s")
    if len(lost := [second for second in clip.lost if start <= second < stop]) > _MISSING_SECONDS:
        raise damaged(file, f"its pictures are lost from second {min(lost):,} on")


def _black(file: ContainerFile) -> Member:
    """A video that is black throughout still gets a row. It is no example of its folder's class."""
    return replace(_member(file, 0), labels=[])


def _member(file: ContainerFile, time: float) -> Member:
    return Member(frame_name(time), file.version, 0, offset=math.floor(time))


def _pictures(file: ContainerFile, times: Sequence[float]) -> list[bytes]:
    """Return the frames of these ascending seconds, as far as the video has them."""
    from fuzzydist.sources.videos.decoding import open_clip

    found: list[bytes] = []
    with open_clip(file) as clip:
        for time, frame in clip.frames(math.floor(times[0])):
            if time >= math.floor(times[len(found)]):
                found.append(clip.picture(frame))
                if len(found) == len(times):
                    break
    return found


def _has_photo(uri: str) -> bool:
    stem, _, suffix = uri.rpartition(".")
    return suffix.lower() in ("mov", "mp4") and any(storage(uri).stat(stem + each) for each in _PHOTO_SUFFIXES)


def _as_complete(members: Members) -> Members:
    """Nothing lies beyond a video's damage. Only after a failure of the storage may there be more frames."""
    kinds = set(members.listing["error_kind"].to_pylist())
    is_final = kinds <= {None, ErrorKind.DAMAGED, ErrorKind.EMPTY, ErrorKind.NOT_IMAGE}
    return replace(members, complete=is_final, cacheable=is_final)

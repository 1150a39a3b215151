"""Decoding about one frame a second, with FFmpeg.

Each group of pictures is decoded by itself, and a second's frame is the first one in it that is decoded. So a frame is
the same wherever the reading has started.
"""

import io
import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import av
from PIL import Image

from fuzzydist.errors import ErrorKind, StorageError
from fuzzydist.sources.member_cache import ContainerFile
from fuzzydist.storage.location import storage

FRAME_SIDE = 1280  # a larger frame is shrunk to this many pixels
SHORT_GROUP = 1.5  # seconds. Of such a group only the key frame is decoded, which is many times as fast
MAX_PIXELS = 8192**2
_BUFFER_BYTES = 1 << 20
_SKIPPED_BYTES, _LONGEST_LOSS = 1000, 3600  # the latter only bounds the seconds that are noted
# A file may really be a playlist, which must not lead to other files or to the network.
_ONLY_ITSELF = {"format_whitelist": "mov,avi,matroska,asf,mpegts,mpeg,flv", "protocol_whitelist": "none"}
_TURNS = {90: Image.Transpose.ROTATE_90, 180: Image.Transpose.ROTATE_180, 270: Image.Transpose.ROTATE_270}

Frame = tuple[float, av.VideoFrame]  # with its time, in seconds from the start


class Clip:
    def __init__(self, file: ContainerFile, container: Any) -> None:
        self._container, self._stream = container, container.streams.best("video")
        if self._stream is None or self._stream.codec_context is None:
            raise StorageError(ErrorKind.NOT_IMAGE, "it has no video that can be decoded", file.uri, "Convert it")
        self._decoder = self._stream.codec_context
        self._decoder.thread_count, self._decoder.options = 1, {"max_pixels": str(MAX_PIXELS)}
        self._origin = (container.start_time or 0) / av.time_base
        self.duration = max(container.duration or 0, 0) / av.time_base  # 0 if the file does not say
        self.ends_at: float | None = None  # set once the data have been read to their end
        self.decoded = 0  # frames
        self.lost: set[int] = set()  # the seconds whose data were found to be damaged

    def frames(self, start: int, stop: float = math.inf) -> Iterator[Frame]:
        """Yield the frame of each second from `start` on. A clip can be read only once."""
        second = start
        for key_time, packets in self._groups(start):
            if key_time >= stop:
                return
            key, early = next(packets), []
            for packet in packets:
                early.append(packet)
                if self._time(packet) - key_time > SHORT_GROUP:
                    wanted: Iterable[Any] = itertools.chain([key], early, packets)
                    break
            else:
                wanted = [key] if key_time >= second else []
            for time, frame in self._decoded(wanted, key_time):
                if time >= stop:
                    return
                if time >= second:
                    second = math.floor(time) + 1
                    self.lost.discard(second - 1)
                    yield time, frame

    def picture(self, frame: av.VideoFrame) -> bytes:
        """Return a frame as a JPEG file: upright, with square pixels, and no larger than it need be."""
        width = frame.width * float(self._stream.sample_aspect_ratio or 1)
        scale = min(FRAME_SIDE / max(width, frame.height), 1)
        across, down = (max(round(side * scale), 1) for side in (width, frame.height))
        image = Image.fromarray(frame.to_ndarray(format="rgb24", width=across, height=down, interpolation="AREA"))
        if turn := _TURNS.get(round(frame.rotation / 90) * 90 % 360):
            image = image.transpose(turn)
        image.save(file := io.BytesIO(), "JPEG", quality=92)
        return file.getvalue()

    def _groups(self, start: int) -> Iterator[tuple[float, Iterator[Any]]]:
        """Yield the time of each key frame, with its packet and those that follow it."""
        count, key_time = 0, 0.0

        def group_of(packet: Any) -> tuple[int, float]:
            nonlocal count, key_time
            if packet.is_keyframe or not count:
                count, key_time = count + 1, self._time(packet)
            return count, key_time

        return ((time, packets) for (_, time), packets in itertools.groupby(self._packets_from(start), group_of))

    def _packets_from(self, start: int) -> Iterator[Any]:
        """Some formats seek by the time of decoding, or only roughly. Then an earlier place is tried."""
        for back in (0, 2, 30, start) if start else ():
            with suppress(av.FFmpegError):
                self._container.seek(int((self._origin + max(start - back, 0)) * av.time_base))
                first = next(packets := self._packets(), None)
                if first is None or back >= start or (first.is_keyframe and self._time(first) <= start):
                    return itertools.chain([first] if first else [], packets)
        return self._packets()

    def _packets(self) -> Iterator[Any]:
        """The other streams count toward the end of the data, as the sound may outlast the pictures."""
        latest, place = 0.0, None
        with suppress(av.FFmpegError):
            for packet in self._container.demux():
                if packet.size:
                    # A recording may pause. Only where bytes were skipped too has the time between been lost.
                    if place and (packet.pos or 0) - place > _SKIPPED_BYTES:
                        end = min(self._time(packet), latest + _LONGEST_LOSS)
                        self.lost.update(range(math.ceil(latest), math.floor(end)))
                    place = packet.pos and packet.pos + packet.size
                    latest = max(latest, self._time(packet) + float((packet.duration or 0) * packet.time_base))
                    if packet.stream is self._stream:
                        yield packet
        self.ends_at = latest

    def _decoded(self, packets: Iterable[Any], key_time: float) -> Iterator[Frame]:
        """A bad packet is passed over, as a player would. So is a frame that needs the group before."""
        for packet in itertools.chain(packets, [None]):
            try:
                frames = self._decoder.decode(packet)
            except av.FFmpegError:
                self.lost.add(math.floor(self._time(packet) if packet else key_time))
                continue
            for frame in frames:
                self.decoded += 1
                stamp = frame.dts if frame.pts is None else frame.pts
                time = key_time if stamp is None else self._seconds(stamp * self._stream.time_base)
                if time >= key_time:
                    yield time, frame
        self._decoder.flush_buffers()

    def _time(self, packet: Any) -> float:
        return self._seconds((packet.dts or 0 if packet.pts is None else packet.pts) * packet.time_base)

    def _seconds(self, stamp: Any) -> float:
        return round(max(float(stamp) - self._origin, 0), 3)


@contextmanager
def open_clip(file: ContainerFile) -> Iterator[Clip]:
    if not file.size:
        raise StorageError(ErrorKind.EMPTY, "the file is empty", file.uri, "Copy it again")
    with storage(file.uri).open(file.uri, file.size) as raw:
        try:
            data = _Unnamed(cast(Any, raw), _BUFFER_BYTES)
            with av.open(data, "r", container_options=_ONLY_ITSELF, metadata_errors="ignore") as container:
                yield Clip(file, container)
        except (av.FFmpegError, OSError, ValueError) as error:
            raise damaged(file, getattr(error, "strerror", None) or str(error)) from error


def damaged(file: ContainerFile, cause: str) -> StorageError:
    return StorageError(ErrorKind.DAMAGED, f"the video is truncated or damaged: {cause}", file.uri, "Copy it again")


class _Unnamed(io.BufferedReader):
    name = "video"  # so that the content decides the format, as it does for images

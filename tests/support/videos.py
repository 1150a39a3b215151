"""Small generated videos."""

import io

import av
import numpy as np
from PIL import Image

from tests.support.collections import picture, put

_FORMATS = {"mp4": "mp4", "mov": "mov", "avi": "avi", "mkv": "matroska", "webm": "webm"}
BLACK = np.zeros((32, 32, 3), np.uint8)


def pixels(colour, seed):
    return np.asarray(Image.open(io.BytesIO(picture(colour, seed))))


def clip(uri, seconds, codec="libx264", rate=4, group=12, rotation=0, options=None):
    """Write a video that shows each of these pictures for a second, with a key frame every `group` frames."""
    kind = _FORMATS[str(uri).rpartition(".")[2].lower()]
    with av.open(data := io.BytesIO(), "w", kind) as container:
        own = {"libx264": {"preset": "veryfast", "sc_threshold": "0", "crf": "18"}, "mpeg4": {"b": "400k"}}
        own["mjpeg"] = {"qmin": "3", "qmax": "3"}
        stream = container.add_stream(codec, rate, own.get(codec, {}) | {"g": str(group)} | (options or {}))
        stream.height, stream.width = seconds[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for each in seconds:
            for _ in range(rate):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(each, "rgb24")))
        container.mux(stream.encode())
    return put(uri, data.getvalue())

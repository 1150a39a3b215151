"""Writes images to bytes and decodes them, for the tests of `decode`."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile

from fuzzydist.descriptors.decode import decode
from fuzzydist.errors import ImageError


def saved(image, format, **more):
    data = io.BytesIO()
    image.save(data, format, **more)
    return data.getvalue()


def kind(data):
    with pytest.raises(ImageError) as failure:
        decode(data, 64)
    return failure.value.kind


def tiff(values, photometric=None, **more):
    data = io.BytesIO()
    tifffile.imwrite(data, values, photometric=photometric or ("rgb" if values.ndim == 3 else "minisblack"), **more)
    return data.getvalue()


def png_chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def pixels(data):
    return np.asarray(decode(data, 256).pixels)

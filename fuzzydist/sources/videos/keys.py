"""The keys of frames. A key is a media fragment, which players and browsers know."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.fuzzy.features import BoolArray
from fuzzydist.sources.passed_over import VIDEO_SUFFIXES

_VIDEO = rf"(?is)^(.*\.(?:{'|'.join(suffix[1:] for suffix in VIDEO_SUFFIXES)}))"
_FRAME = rf"{_VIDEO}#t=(\d+(?:\.\d+)?)$"


def frame_name(seconds: float) -> str:
    return f"t={seconds:.3f}".rstrip("0").removesuffix(".")


def is_video(uri: str) -> bool:
    return uri.lower().endswith(VIDEO_SUFFIXES)


def split_frame(uri: str) -> tuple[str, float] | None:
    """Return a frame's video and its time in seconds, or None for any other key."""
    found = re.match(_FRAME, uri) if "#t=" in uri else None
    return (found[1], float(found[2])) if found else None


def are_of_videos(rows: pa.Table) -> BoolArray:
    """Mark the rows of frames, and the error rows of whole videos. It takes `uri` and `error`."""
    failed = pc.and_(rows["error"].is_valid(), pc.match_substring_regex(rows["uri"], f"{_VIDEO}$"))
    return np.array(pc.or_(pc.match_substring_regex(rows["uri"], _FRAME), failed).to_numpy(), bool)

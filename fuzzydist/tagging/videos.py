"""The frame that stands for a video in an explanation."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import FuzzydistError
from fuzzydist.options import SourceOptions
from fuzzydist.report.queries import image_uri
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.reading import ImageReader
from fuzzydist.sources.registry import open_source
from fuzzydist.sources.videos.keys import is_video
from fuzzydist.tagging.predictions import Predictions


def video_of(image: Any, recipe: Recipe) -> str | None:
    is_path = isinstance(image, str | os.PathLike) and recipe.reads_images
    return image_uri(image, recipe) if is_path and is_video(os.fsdecode(image)) else None


def best_frame(video: str, predict: Callable[[Iterable[Any]], Predictions], classes: Sequence[str]) -> str:
    """Return the key of the frame with the highest score for one of the classes. A tagged frame comes first."""
    source = open_source(video, SourceOptions(videos=True), MemberCache())
    rows = [row for batch in source.batches() for row in batch.to_pylist()]
    frames, ranks = [row for row in rows if not row["error"]], dict[str, tuple[bool, float]]()
    for row, each in zip(frames, predict(ImageReader().read_listed(frames)), strict=True):
        if each.scores:
            ranks[row["uri"]] = max((name in (each.labels or ()), each.scores[name]) for name in classes)
    if not ranks:
        cause = rows[0]["error"] if rows else "it is the clip of a live photo"
        raise FuzzydistError(f"{video} cannot be used: {cause or 'no frame can be read'}. Name another file.")
    return max(ranks, key=ranks.__getitem__)

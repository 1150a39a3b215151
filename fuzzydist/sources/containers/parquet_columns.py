"""What the columns of a Parquet file of images mean, with Hugging Face's conventions."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from fuzzydist.sources.sheets import NO_LABEL, fold, label_text
from fuzzydist.sources.tabular.row_labels import listed_items
from fuzzydist.storage.base import IMAGE_SUFFIXES, kind_of

_NAMES_OF_IMAGES = ("image", "img", "image_bytes", "jpg", "jpeg", "png", "webp")
_NOT_THE_PHOTO = re.compile("mask|label|annotation|seg|depth|audio|video")
_NAMES_OF_LABELS = ("label", "labels")


@dataclass(frozen=True)
class ImageColumns:
    """Each column is named by its path, such as `("image", "bytes")`."""

    content: tuple[str, ...]
    path: tuple[str, ...] | None  # the name that the image's file had
    id: tuple[str, ...] | None
    group: tuple[str, ...] | None
    label: tuple[str, ...] | None
    class_names: list[str] | None  # what the numbers in the label column stand for
    is_surely_images: bool

    @classmethod
    def of(cls, schema: pa.Schema) -> Self | None:
        """Return None for a table without images."""
        features, by_name = _features(schema), {fold(field.name): field for field in schema}

        def named(*names: str) -> tuple[str, ...] | None:
            return next(((by_name[name].name,) for name in names if name in by_name), None)

        image = min((field for field in schema if _holds_bytes(field)), key=_unlikeliness, default=None)
        declared = features.get(image.name) if image else None
        kind = declared.get("_type") if isinstance(declared, dict) else None
        if image is None or kind in ("Audio", "Video", "Pdf"):  # these have the same struct
            return None
        is_struct = pa.types.is_struct(image.type)
        has_path = is_struct and image.type.get_field_index("path") >= 0
        path = (image.name, "path") if has_path else named("path", "file_name", "filename")
        is_surely_images = kind == "Image" or fold(image.name) in _NAMES_OF_IMAGES
        if not (is_surely_images or path or named(*_NAMES_OF_LABELS)):
            return None
        class_labels = {column: names for column, names in _class_labels(features) if column[0] in schema.names}
        usable = [name for name in _NAMES_OF_LABELS if name in by_name and _holds_labels(by_name[name].type)]
        label = named(*usable) or next(iter(class_labels), None)
        return cls(
            content=(image.name, "bytes") if is_struct else (image.name,),
            path=path,
            id=named("id", "image_id"),
            group=named("group"),
            label=label,
            class_names=class_labels.get(label) if label else None,
            is_surely_images=is_surely_images,
        )

    def passed_over_as(self, path: str) -> str | None:
        """In a column that may hold any files, as Spark's `content` does, their names say which are images."""
        is_image = self.is_surely_images or not path or path.lower().endswith(IMAGE_SUFFIXES)
        return None if is_image else kind_of(path.rpartition("/")[2])

    def labels(self, cells: list[Any]) -> list[list[str]]:
        """Return the labels of each row. Hugging Face writes -1 for an image without one."""
        rows = [_values(cell) for cell in cells]
        widths = {len(row) for row in rows}
        are_flags = len(widths) == 1 and widths.pop() > 2 and all(value in (0, 1) for row in rows for value in row)
        if are_flags and self.class_names is None:  # each place in the list stands for a class
            rows = [[place for place, value in enumerate(row) if value] for row in rows]
        names = dict(enumerate(self.class_names or ()))
        texts = ([label_text(names.get(value, value)) for value in row if _is_label(value)] for row in rows)
        return [sorted(set(filter(None, row))) for row in texts]


def _is_label(value: Any) -> bool:
    return value == value and label_text(value) not in NO_LABEL  # NaN differs from itself


def _values(cell: Any) -> list[Any]:
    if isinstance(cell, str) and (items := listed_items(cell.strip())) is not None:
        return list(items)
    return [value for item in cell for value in _values(item)] if isinstance(cell, list) else [cell]


def _is_binary(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind))


def _holds_bytes(field: pa.Field) -> bool:
    if pa.types.is_struct(field.type):
        return field.type.get_field_index("bytes") >= 0 and _is_binary(field.type.field("bytes").type)
    return _is_binary(field.type) and fold(field.name) in (*_NAMES_OF_IMAGES, "content", "bytes")


def _unlikeliness(field: pa.Field) -> tuple[bool, bool]:
    """Of several columns of images, the photos are in one with a usual name, or else in the first that is no mask."""
    return fold(field.name) not in _NAMES_OF_IMAGES, bool(_NOT_THE_PHOTO.search(fold(field.name)))


def _holds_labels(kind: pa.DataType) -> bool:
    """In a data set for segmentation, `label` is an image."""
    while hasattr(kind, "value_type"):  # a list or a dictionary
        kind = kind.value_type
    return not (pa.types.is_nested(kind) or pa.types.is_temporal(kind) or _is_binary(kind))


def _features(schema: pa.Schema) -> dict[str, Any]:
    try:
        return dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    except (TypeError, KeyError, ValueError, RecursionError):  # another program wrote the file
        return {}


def _class_labels(feature: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Yield the path and the names of each `ClassLabel`, also inside lists and structs, as in `objects.category`."""
    if isinstance(feature, list) and feature:
        yield from _class_labels(feature[0], path)
    elif isinstance(feature, dict):
        if feature.get("_type") == "ClassLabel" and path and isinstance(feature.get("names"), list):
            yield path, feature["names"]
        elif "_type" in feature:
            yield from _class_labels(feature.get("feature"), path)
        else:
            for name, inner in feature.items():
                yield from _class_labels(inner, (*path, name))

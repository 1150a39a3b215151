"""What the columns of a Parquet file of images mean, with Hugging Face's conventions."""

import json
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from fuzzydist.sources.sheets import fold, text

_NAMES_OF_PLAIN_BYTES = ("image", "img", "image_bytes", "jpg", "jpeg", "png", "webp", "content", "bytes")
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

    @classmethod
    def of(cls, schema: pa.Schema) -> Self | None:
        """Return None for a table without images."""
        features, by_name = _features(schema), {fold(field.name): field for field in schema}

        def named(*names: str) -> tuple[str, ...] | None:
            return next(((by_name[name].name,) for name in names if name in by_name), None)

        usual_first = sorted(schema, key=lambda field: fold(field.name) not in _NAMES_OF_PLAIN_BYTES)
        image = next((field for field in usual_first if _holds_images(field, features.get(field.name))), None)
        if image is None:
            return None
        is_struct = pa.types.is_struct(image.type)
        has_path = is_struct and image.type.get_field_index("path") >= 0
        class_labels = {path: names for path, names in _class_labels(features) if path[0] in schema.names}
        label = named(*_NAMES_OF_LABELS) or next(iter(class_labels), None)
        return cls(
            content=(image.name, "bytes") if is_struct else (image.name,),
            path=(image.name, "path") if has_path else named("path", "file_name", "filename"),
            id=named("id", "image_id"),
            group=named("group"),
            label=label,
            class_names=class_labels.get(label) if label else None,
        )

    def labels(self, cell: Any) -> list[str]:
        """Return the labels in a cell of the label column. Hugging Face writes -1 for an image without one."""
        values = [value for value in (cell if isinstance(cell, list) else [cell]) if value != -1 and value == value]
        names = self.class_names or ()
        labels = (names[value] if isinstance(value, int) and 0 <= value < len(names) else value for value in values)
        return sorted({unicodedata.normalize("NFC", text(label)) for label in labels} - {""})


def _holds_images(field: pa.Field, feature: Any) -> bool:
    if isinstance(feature, dict) and feature.get("_type") in ("Audio", "Video", "Pdf"):  # these have the same struct
        return False
    if pa.types.is_struct(field.type):
        return bool(field.type.get_field_index("bytes") >= 0)
    is_binary = pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type)
    return bool(is_binary or pa.types.is_binary_view(field.type)) and fold(field.name) in _NAMES_OF_PLAIN_BYTES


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
        if feature.get("_type") == "ClassLabel" and path:
            yield path, list(feature.get("names") or ())
        elif "_type" in feature:
            yield from _class_labels(feature.get("feature"), path)
        else:
            for name, inner in feature.items():
                yield from _class_labels(inner, (*path, name))

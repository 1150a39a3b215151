"""Models of formats 1 and 2: their `model.json`, and the labels that they kept in place of a log."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache
from typing import Any

from safetensors.numpy import load

from fuzzydist.errors import DamagedModelError, ErrorKind, StorageError
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import storage

Fields = dict[str, Any]
ReadFile = Callable[[str], bytes]  # by its name in the model's folder


def upgraded_model(fields: Fields) -> Fields:
    """Return the content of a `model.json` in today's format. It keeps its id, which is checked here."""
    files = {name: entry["file"] for name, entry in fields["classes"].items()}
    parts = [fields["recipe"], fields["options"], fields["ranking"], fields["shared"], files]
    needs_tag, thresholds = fields.get("label_needs_tag", False), fields.get("thresholds", {})
    if (needs_tag and not fields["options"]["paper"]) or thresholds:
        parts.append([needs_tag, {name: each["score"] for name, each in thresholds.items()}])
    if digest(json.dumps(parts, sort_keys=True).encode())[:12] != fields["id"]:
        raise ValueError("its id does not match its content")
    upgraded = {key: each for key, each in fields.items() if key not in ("statements", "withdrawn", "label_needs_tag")}
    if teaching := fields.get("teaching"):
        upgraded["teaching"] = {key: each for key, each in teaching.items() if key not in ("labels", "source_labels")}
        upgraded["source_labels"] = teaching["source_labels"]
    return upgraded


def upgraded_class(entry: Fields) -> Fields:
    return {key: each for key, each in entry.items() if key != "is_shifted"}


class EarlierModel:
    """What such a model's other files say. It is read only until the model has been trained again."""

    def __init__(self, location: str, read: ReadFile) -> None:
        self._location, self._read = location, read
        self._fields = self._json("model.json")
        self._is_earlier = self._fields["format"] < 3
        self._statements: Callable[[str | None], dict[str, Fields]] = cache(
            lambda name: json.loads(read(name)) if name else {}
        )

    def training_fields(self) -> Fields:
        """Return the fields of a `Model` that these formats lack."""
        fields, stated = self._fields, self._stated(self._fields)
        uses_source = (fields.get("teaching") or fields).get("source_labels")
        if uses_source is None:  # format 1 does not record --no-source-labels, but then all its examples are stated
            per_class = (load(self._read(each["file"]))["examples.digests"] for each in fields["classes"].values())
            uses_source = not stated or any(row.tobytes().hex() not in stated for rows in per_class for row in rows)
        from_files = Counter(label for each in stated.values() for label in each["labels"])
        return {
            "source_labels": uses_source,
            "source_classes": [
                name
                for name, each in sorted(fields["classes"].items())
                if each["examples"] > from_files[name] + each.get("model_labelled", 0)
            ],
            "kept_rows": sorted({each["rows"] for each in stated.values() if "rows" in each}),
        }

    def log_entries(self) -> Iterator[Fields]:
        """Yield the fields of the entries with which its label log begins."""
        if not self._is_earlier:
            return
        fields, stated = self._fields, self._stated(self._fields)
        trained = f"{datetime.fromisoformat(fields['versions'][-1]['trained']):%Y-%m-%dT%H:%M:%S}.000Z"
        common = {"logged_at": trained, "model": fields.get("written_to")}
        for key, time in fields.get("withdrawn", {}).items():
            yield common | {"action": "withdraw", "by": "person", "digest": key, "corrected_at": time}
        # A label that a later file has overruled is only in an earlier version. It counts again after a withdrawal.
        overruled = {
            (key, each["file"]): each
            for version in (fields["versions"][:-1] if stated else ())
            for key, each in self._stated_in_version(version["id"]).items()
            if key in stated and each["file"] != stated[key]["file"] and "corrected_at" not in each
        }
        for key, each in [*((key, each) for (key, _), each in overruled.items()), *stated.items()]:
            yield common | {
                "action": "label",
                "by": "person" if "corrected_at" in each else "file",
                "digest": key,
                "labels": each["labels"],
                "file": each["file"],
                "paths": [each["path"]],
                "group": each.get("group"),
                "corrected_at": each.get("corrected_at"),
            }
        if teaching := fields.get("teaching"):
            for key, labels in json.loads(self._read(teaching["labels"])).items():
                yield common | {"action": "label", "by": "teacher", "digest": key, "labels": labels}

    def _stated(self, fields: Fields) -> dict[str, Fields]:
        try:
            return dict(self._statements(fields.get("statements")))
        except DamagedModelError as error:
            raise DamagedModelError(
                f"{self._location}/{fields['statements']} has the model's labels, and is damaged or missing. "
                "Restore it, or move the model's folder away and give all label files again."
            ) from error

    def _stated_in_version(self, model_id: str) -> dict[str, Fields]:
        """The model does not need its earlier versions, which may have been deleted."""
        try:
            return self._stated(self._json(f"versions/{model_id}.json"))
        except (DamagedModelError, StorageError) as error:
            if isinstance(error, StorageError) and error.kind != ErrorKind.MISSING:
                raise
            return {}

    def _json(self, name: str) -> Fields:
        return dict(json.loads(storage(self._location).read(f"{self._location}/{name}")))

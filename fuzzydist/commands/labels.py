"""`labels`: list, export and withdraw the labels in a job's log."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from os import PathLike
from typing import Any

import pyarrow as pa

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.exports.writers import write_table
from fuzzydist.labels.log import Entry, LabelLog
from fuzzydist.labels.store import save_log
from fuzzydist.models.job_labels import open_log
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import Names, Place, Places, split_names
from fuzzydist.report.queries import image_uri
from fuzzydist.sources.labels.files import LabelRow, spellings, time_text
from fuzzydist.sources.sheets import guarded
from fuzzydist.storage.location import locate, locations
from fuzzydist.summary import Summary, abridged, counts, grid
from fuzzydist.tables.features import KeySet
from fuzzydist.tables.table import Table
from fuzzydist.training.examples import find_pictures

_COLUMNS = ("path", "label", "class", "correct", "group", "corrected_at", "digest", "by", "file", "logged_at")
_SCHEMA = pa.schema(dict.fromkeys(_COLUMNS, pa.string()))
_PRINTED = 50


class LabelsSummary(Summary):
    location: str  # of the model
    images: int
    by: dict[str, int]  # how many images have their latest label from a person, a file and the teacher
    files: dict[str, int]  # how many have it from each file
    labels: list[dict[str, Any]]  # one row for each label or answer that stands, the latest first
    withdrawn: int  # images whose labels this call has changed
    renamed: dict[str, str]
    dropped: list[str]
    out: str | None

    def to_arrow(self) -> pa.Table:
        """Return the `labels`."""
        return pa.Table.from_pylist(self.labels, _SCHEMA)

    def __str__(self) -> str:
        by = f" ({counts({f'by {name}': count for name, count in self.by.items()})})" if self.by else ""
        lines = [f"{self.location}: {self.images:,} labelled images{by}"]
        lines += [f"  {count:,} from {file}" for file, count in self.files.items()]
        lines += [f"  {old} is now called {new}" for old, new in self.renamed.items()]
        lines += [f"  dropped: {abridged(self.dropped, 20)}"] if self.dropped else []
        if self.withdrawn:
            lines.append(f"Withdrew labels of {self.withdrawn:,} images. The next run learns that.")
        elif self.labels and not self.out:
            rows = [
                [_said(row), row["by"], row["corrected_at"] or row["logged_at"], row["path"]] for row in self.labels
            ]
            lines.append(grid(["label", "by", "when", "image"], rows[:_PRINTED]))
            lines += [f"{len(rows) - _PRINTED:,} more; --out FILE writes them all."] if len(rows) > _PRINTED else []
        return "\n".join([*lines, f"Written to {self.out}"] if self.out else lines)


def labels(
    location: Place,
    out: Place | None = None,
    *,
    class_: Names | None = None,
    withdraw: Places | None = None,
    withdraw_file: Places | None = None,
) -> LabelsSummary:
    """List the labels in the log of a model, or of the model in a job's folder, and write them to the file `out`.

    `withdraw` takes back the latest label of these images, and `withdraw_file` all that these files have said.
    What they had overruled then counts again. With `class_`, only the labels about these classes are listed.
    """
    target = None if out is None else locate(out)
    if target and not target.lower().endswith((".csv", ".parquet")):
        raise UsageError(f"A label file is CSV or Parquet, but --out is {target}. End its name in .csv or .parquet.")
    model = Model.find(f"{locate(location)}/model") or Model.open(location)
    log = open_log(model.location, model)
    indexes = [table for each in model.indexes if (table := Table.find(each, "index"))]
    places = [withdraw] if isinstance(withdraw, str | PathLike) else withdraw or ()
    entries = [*_withdrawals(log, indexes, [image_uri(place, model.recipe) for place in places])]
    entries += _file_withdrawals(log, locations(withdraw_file))
    before = standing = _all_standing(log)
    if entries:
        log.add(entries)
        save_log(model.location, log)
        standing = _all_standing(log)
    rows = list(_rows(standing, _present_paths(indexes, standing)))
    if class_ is not None:
        wanted = split_names(class_, list(model.classes))
        rows = [row for row in rows if (row["label"] or row["class"]) in wanted]
    rows.sort(key=lambda row: row["path"] or "")
    rows.sort(key=lambda row: row["corrected_at"] or row["logged_at"] or "", reverse=True)
    if target:
        _write(target, rows)
    latest = [standing[key][-1] for key in {row["digest"] for row in rows} if key]
    return LabelsSummary(
        model.location,
        len(latest),
        dict(Counter[str](entry.by for entry in latest).most_common()),
        dict(Counter(entry.file for entry in latest if entry.file).most_common()),
        rows,
        sum(standing.get(key) != before.get(key) for key in {*before, *standing}),
        log.renamed,
        sorted(log.dropped),
        target,
    )


def _all_standing(log: LabelLog) -> dict[str, list[Entry]]:
    return {key: _standing(log, key) for key in {*log.images, *log.taught}}


def _standing(log: LabelLog, digest: str) -> list[Entry]:
    taught = log.taught.get(digest)
    return log.standing(digest) or ([replace(taught, labels=log.names(taught.labels))] if taught else [])


def _withdrawals(log: LabelLog, indexes: Sequence[Table], paths: list[str]) -> Iterator[Entry]:
    """A path stands for the labelled picture that it holds, or else for the one that a label file gave it."""
    indexed = find_pictures(indexes, [LabelRow(path, frozenset()) for path in paths]).by_path if paths else {}
    named = {path: key for key in log.images for entry in log.standing(key) for path in entry.paths} if paths else {}
    pictures = {path: filter(None, [indexed.get(path), *map(named.get, spellings(path))]) for path in paths}
    found = {path: next((key for key in keys if _standing(log, key)), path) for path, keys in pictures.items()}
    now = time_text(datetime.now(UTC))
    for key, path in {key: path for path, key in found.items()}.items():
        if not (standing := _standing(log, key)):
            raise FuzzydistError(f"{path} has no label in the log. `fuzzydist labels` lists those that have one.")
        # The clock of whoever gave the label may have been ahead.
        time = max(now, *(entry.corrected_at or "" for entry in standing))
        yield Entry("withdraw", digest=key, corrected_at=time, paths=(path,))


def _file_withdrawals(log: LabelLog, files: list[str]) -> Iterator[Entry]:
    for file in files:
        if file not in log.rows:
            raise FuzzydistError(f"The log has no labels from {file}. It has {abridged(list(log.rows), 10) or 'none'}.")
        yield Entry("withdraw_file", file=file)


def _present_paths(indexes: Sequence[Table], digests: Mapping[str, object]) -> dict[str, str]:
    wanted, found = KeySet(digests), dict[str, str]()
    for rows in (rows for index in indexes for rows in index.scan_present(["digest", "uri"])):
        found |= {row["digest"]: row["uri"] for row in rows.filter(wanted.has(rows["digest"])).to_pylist()}
    return found


def _rows(standing: Mapping[str, list[Entry]], paths: Mapping[str, str]) -> Iterator[dict[str, str | None]]:
    for key, entry in ((key, entry) for key, entries in standing.items() for entry in entries):
        row = dict.fromkeys(_COLUMNS) | {name: getattr(entry, name) for name in _COLUMNS[4:]}
        row["path"] = paths.get(key) or next(iter(entry.paths), key)
        if entry.class_name:
            yield row | {"class": entry.class_name, "correct": "yes" if entry.labels else "no"}
        else:
            yield from (row | {"label": label} for label in sorted(entry.labels) or [""])


def _said(row: Mapping[str, str]) -> str:
    return f"{row['class']}: {row['correct']}" if row["class"] else row["label"] or "(none of these)"


def _write(target: str, rows: list[dict[str, str | None]]) -> None:
    if target.lower().endswith(".csv"):  # so that every name is read back as it is
        rows = [row | {name: guarded(row[name] or "") for name in _COLUMNS[:3]} for row in rows]
    write_table(target, _SCHEMA, [pa.Table.from_pylist(rows, _SCHEMA)])

"""`status`: what an index, a model or a result table holds."""

import itertools
import json
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, field, replace
from typing import Any

import pyarrow.compute as pc

from fuzzydist.descriptors.registry import stored_recipe
from fuzzydist.errors import FuzzydistError
from fuzzydist.execution.tally import unsure_text
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.models.changes import model_changes
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import Place
from fuzzydist.options import MethodOptions
from fuzzydist.report.columns import value_counts
from fuzzydist.storage.location import locate, parent
from fuzzydist.summary import PerClassSummary, Summary, abridged, class_grid, counts, grid
from fuzzydist.tables.results import UnsureCounts, unrecorded_note
from fuzzydist.tables.runs import RunRecord, read_records
from fuzzydist.tables.shards import read_shard
from fuzzydist.tables.sweep import held_bytes
from fuzzydist.tables.table import Table

_RUN_FOLDERS = ("train-index", "model", "index", "results")
_RUNS_SHOWN = _VERSIONS_SHOWN = 10
_WAYS = {None: "trained", "accept": "accepted though worse", "rollback": "rolled back to"}


class TableStatus(Summary):
    location: str
    kind: str  # index or results
    format: int
    version: int
    recipe: dict[str, Any] | None  # None for results
    rows: int
    failed: int
    failures: dict[str, int]  # by `error_kind`
    failure_examples: dict[str, str]
    shards: int
    bytes: int
    sources: dict[str, int]
    classes: dict[str, int]  # rows by source label in an index, and by `label` in results
    unknown: int
    models: dict[str, int]  # the rows that each model id has scored
    runs: list[RunRecord]  # the latest, oldest first
    gone: int = 0  # rows of images that are gone; they are in no other count
    # These three are as in the summary of `classify`, and None if no row records what is unsure.
    unsure: dict[str, int] | None = None
    unknown_unsure: int | None = None
    none_of_these: int | None = None
    unsure_unrecorded: int = 0  # rows that an earlier release scored; they are in none of those three
    held_bytes: int = 0  # of all files in its folder; `bytes` counts only the live shards

    def __str__(self) -> str:
        recipe = f" of {stored_recipe(json.dumps(self.recipe), self.location)}" if self.recipe else ""
        lines = [
            f"{self.location}: {self.kind}{recipe}, version {self.version}",
            f"  {self.rows:,} rows ({self.failed:,} failed) in {self.shards:,} shards, {self.bytes / 1e6:,.1f} MB"
            f"; {self.held_bytes / 1e6:,.1f} MB held, with replaced shards and the log",
            *(f"  {count:,} from {source}" for source, count in list(self.sources.items())[:10]),
            *(f"  {count:,} scored by model {model}" for model, count in self.models.items()),
        ]
        if self.gone:
            lines.append(f"  {self.gone:,} more are of images that are gone; --prune deletes them")
        if self.classes or self.unknown:
            shown = abridged([f"{count:,} {name}" for name, count in self.classes.items()], 20)
            lines.append(f"  labels: {shown}; {self.unknown:,} unknown" if self.models else f"  source labels: {shown}")
            lines[-1] += unsure_text(self.unsure or {}, self.unknown_unsure or 0, self.none_of_these or 0)
        if self.unsure_unrecorded:
            lines.append(f"  {unrecorded_note(self.unsure_unrecorded)}")
        lines += [f"  {count:,} {kind}, such as {self.failure_examples[kind]}" for kind, count in self.failures.items()]
        return "\n".join([*lines, *_run_lines(self.runs)])


class ModelStatus(PerClassSummary):
    location: str
    kind: str
    id: str
    recipe: dict[str, Any]
    options: dict[str, Any]
    classes: dict[str, dict[str, Any]]
    label_files: list[str]
    versions: list[dict[str, str]]  # `id`, `trained` and perhaps `by`; the latest ten have their `changes` too
    background: dict[str, Any] | None  # its `index`, and its number of `images`
    words: dict[str, Any] | None = None  # the `teacher`, each class's `descriptions`, and the `unmatched` words
    renamed: dict[str, str] = field(default_factory=dict)  # each earlier name of a class, with its present one
    held_back: dict[str, Any] | None = None  # the latest training's `id`, `trained`, `worse` and `changes`
    rolled_back: bool = False  # whether it stays live until the labels change

    def __str__(self) -> str:
        method = method_of(MethodOptions.of(self.options)).title
        recipe = stored_recipe(json.dumps(self.recipe), self.location)
        lines = [f"{self.location}: model {self.id}, {method}, on {recipe}", class_grid(self.classes)]
        if self.background:
            lines.append(f"  background of {self.background['images']:,} images from {self.background['index']}")
        if self.words:
            lines.append(f"  model-labelled by {self.words['teacher']}, from these words:")
            for name, descriptions in self.words["descriptions"].items():
                note = " (matches no image)" if name in self.words["unmatched"] else ""
                lines.append(f"    {name}: {'; '.join(descriptions)}{note}")
        lines += [f"  {old} is now called {new}" for old, new in self.renamed.items()]
        lines += [f"  labels from {file}" for file in self.label_files]
        for version in self.versions[-_VERSIONS_SHOWN:]:
            changes = f": {version['changes']}" if version.get("changes") else ""
            lines.append(f"  version {version['id']}, {_WAYS[version.get('by')]} {version['trained']}{changes}")
        if held := self.held_back:
            lines.append(f"  version {held['id']}, held back {held['trained']}: {held['changes']}")
            lines.append(f"    it is worse for {abridged(held['worse'], 10)}")
        if self.rolled_back:
            lines.append("  it was rolled back to, and stays live until the labels change")
        return "\n".join(lines)


class FolderStatus(Summary):
    """The output folder of `run`."""

    location: str
    kind: str
    parts: dict[str, TableStatus | ModelStatus]
    runs: list[RunRecord]  # includes runs that ended before their table was made

    def __str__(self) -> str:
        parts = (replace(part, runs=[]) if isinstance(part, TableStatus) else part for part in self.parts.values())
        return "\n".join([*map(str, parts), *_run_lines(self.runs)])


def status(location: Place) -> TableStatus | ModelStatus | FolderStatus:
    """Describe an index, a model, a result table, or the folder in which `run` keeps them."""
    uri = locate(location)
    if summary := _find(uri):
        return summary
    if parts := {name: part for name in _RUN_FOLDERS if (part := _find(f"{uri}/{name}"))}:
        return FolderStatus(uri, "run", parts, _latest_runs(*(f"{uri}/{name}" for name in _RUN_FOLDERS)))
    if "@" in uri.rpartition("/")[2]:
        return _model_status(Model.open(uri))
    raise FuzzydistError(f"{uri} is not an index, a model or a result table. Check the path.")


def _latest_runs(*tables: str) -> list[RunRecord]:
    runs = (run for table in tables for run in itertools.islice(read_records(table, _renamed(table)), _RUNS_SHOWN))
    return sorted(runs, key=lambda run: run.id)[-_RUNS_SHOWN:]


def _renamed(table: str) -> dict[str, str]:
    """Only `run` keeps records, and its model lies beside its tables."""
    with suppress(FuzzydistError):
        if table.endswith("/results") and (model := Model.find(f"{parent(table)}/model")):
            return model.renamed
    return {}


def _run_lines(runs: list[RunRecord]) -> list[str]:
    if not runs:
        return []
    header = [
        "run started",
        "outcome",
        "seconds",
        "processed",
        "failed",
        "unknown",
        "of them unsure",
        "images/s",
        "model",
    ]
    rows = []
    for run in runs:
        images = ["." if n is None else f"{n:,}" for n in (run.processed, run.failed, run.unknown, run.unknown_unsure)]
        rows.append([run.started, run.outcome, f"{run.seconds:,.0f}", *images, f"{run.rate:,.1f}", run.model or "-"])
    title, *table = grid(header, rows, "  ").splitlines()
    lines = [title]
    for run, line in zip(runs, table, strict=True):
        notes = [counts(run.failures), *run.drift[:3], run.error]
        lines += [line, *(f"    {note}" for note in notes if note)]
    return lines


def _find(uri: str) -> TableStatus | ModelStatus | None:
    if table := Table.find(uri):
        return _table_status(table)
    return _model_status(model) if (model := Model.find(uri)) else None


def _model_status(model: Model) -> ModelStatus:
    model.verify()
    recipe, options = asdict(model.recipe), asdict(model.options) | asdict(model.ranking)
    background = {"index": model.background.index, "images": model.background.images} if model.background else None
    words = None
    if teaching := model.teaching:
        teacher = stored_recipe(teaching.teacher, model.location).descriptor
        words = {"teacher": teacher, "descriptions": teaching.words, "unmatched": teaching.unmatched()}
    return ModelStatus(
        model.location,
        "model",
        model.id,
        recipe,
        options,
        model.figures(),
        model.label_files,
        _versions(model),
        background,
        words,
        model.renamed,
        asdict(held) | {"changes": _changes(model, model.id, held.id)} if (held := model.held_back) else None,
        model.rolled_back is not None,
    )


def _versions(model: Model) -> list[dict[str, str]]:
    versions = [dict(version) for version in model.versions]
    for before, after in list(itertools.pairwise(versions))[-_VERSIONS_SHOWN:]:
        after["changes"] = _changes(model, before["id"], after["id"])
    return versions


def _changes(model: Model, before: str, after: str) -> str:
    try:
        return "; ".join(model_changes(model.version(before), model.version(after)))
    except FuzzydistError:  # the model does not need its earlier versions, which may have been deleted
        return ""


def _table_status(table: Table) -> TableStatus:
    is_index = table.kind == "index"
    columns = ["source", "error_kind", *(["source_labels"] if is_index else ["label", "model"])]
    tallies: dict[str, Counter[str]] = {name: Counter() for name in ("label", "model", *columns)}
    examples: dict[str, str] = {}
    present, shards, unsure = 0, table.shards(), UnsureCounts()
    for shard, rows in table.scan([*columns, "gone_at", *([] if is_index else ["unsure"])]):
        is_present = rows["gone_at"].is_null()
        rows = rows.filter(is_present)
        present += len(rows)
        for name in columns:
            values = pc.list_flatten(rows[name]) if name == "source_labels" else rows[name].drop_null()
            tallies[name].update(value_counts(values))
        if not is_index:
            unsure += UnsureCounts.of(rows.filter(rows["error_kind"].is_null()))
        if tallies["error_kind"].keys() - examples.keys():
            for row in read_shard(shard, ["uri", "error", "error_kind"]).filter(is_present).drop_null().to_pylist():
                examples.setdefault(row["error_kind"], f"{row['uri']}: {row['error']}")
    good = present - tallies["error_kind"].total()
    return TableStatus(
        location=table.location,
        kind=table.kind,
        format=table.format,
        version=table.version,
        recipe=asdict(table.recipe) if is_index else None,
        rows=present,
        failed=tallies["error_kind"].total(),
        failures=dict(tallies["error_kind"].most_common()),
        failure_examples=examples,
        shards=len(shards),
        bytes=sum(shard.size for shard in shards),
        sources=dict(tallies["source"].most_common()),
        classes=dict(tallies["source_labels" if is_index else "label"].most_common()),
        unknown=0 if is_index else good - tallies["label"].total(),
        models=dict(tallies["model"].most_common()),
        runs=_latest_runs(table.location),
        gone=sum(shard.rows for shard in shards) - present,
        unsure_unrecorded=unsure.unrecorded,
        held_bytes=held_bytes(table.location),
        **({} if is_index or unsure.unrecorded == good else unsure.figures()),
    )

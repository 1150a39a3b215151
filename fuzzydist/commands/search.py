"""`search`: an index's best matches for an image or a fuzzy query. Every row is scored, so the answer is exact."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.commands.arguments import decoded, image_key, known_classes, png_target
from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import FuzzydistError, StorageError, UsageError
from fuzzydist.execution.cluster import Cluster
from fuzzydist.execution.progress import progress
from fuzzydist.fuzzy.features import Features, FloatArray
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.models.model import Model
from fuzzydist.options import ClusterOptions, Names, Place, check_range, split_names, with_options
from fuzzydist.sources.reading import read_image
from fuzzydist.storage.location import locate, storage
from fuzzydist.summary import Summary, grid
from fuzzydist.tables.features import DESCRIPTOR_COLUMNS, as_features, features_of
from fuzzydist.tables.lookup import stored_features
from fuzzydist.tables.schema import PER_CLASS
from fuzzydist.tables.shards import Shard, read_rows
from fuzzydist.tables.table import Table

QUICK_BYTES = 128 << 20  # an index this small is scanned sooner than Ray starts
MOST_FRAMES = 200  # on a contact sheet
_ROWS_AT_ONCE = 256
_MATCHES = pa.schema({"uri": pa.string(), "id": pa.string(), "score": pa.float64(), "scores": PER_CLASS})


@dataclass(frozen=True, repr=False)
class SearchSummary(Summary):
    index: str
    version: int
    query: str
    model: str | None  # its id
    searched: int
    matches: list[dict[str, Any]]  # best first: `uri`, `id`, `score`, and the `scores` of the query's classes
    out: str | None

    def to_arrow(self) -> pa.Table:
        """Return the matches."""
        return pa.Table.from_pylist(self.matches, _MATCHES)

    def __str__(self) -> str:
        classes = list(self.matches[0]["scores"]) if self.matches else []
        classes = classes if len(classes) > 1 else []
        rows = [
            [str(place), f"{match['score']:.4f}", *(f"{match['scores'][name]:.3f}" for name in classes), match["uri"]]
            for place, match in enumerate(self.matches, 1)
        ]
        table = grid(["#", "match" if self.model else "similarity", *classes, "image"], rows)
        sheet = f"\nContact sheet: {self.out}" if self.out else ""
        return f"{self.query}: the best {len(rows):,} of {self.searched:,} images\n{table}{sheet}"


@dataclass(frozen=True)
class Like:
    """The cosine between global vectors."""

    uri: str
    vector: FloatArray

    def __str__(self) -> str:
        return f"like {self.uri}"

    def columns(self) -> list[str]:
        return ["vector"]

    def __call__(self, features: Features) -> tuple[FloatArray, dict[str, FloatArray]]:
        vectors, query = features.vectors.astype(np.float64), self.vector.astype(np.float64)
        # Summed row by row: in a matrix product, copies of an image would differ in the last digit and not tie.
        lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(query)
        return (vectors * query).sum(axis=1) / np.where(lengths > 0, lengths, 1), {}


@dataclass(frozen=True)
class Fuzzy:
    """Zadeh's operators on the classes' scores: AND is the least of them, and NOT is 1 less the score."""

    model: Model  # cut down to the query's classes, since each is scored on its own
    wanted: list[str]
    unwanted: list[str]

    def __str__(self) -> str:
        return ", not ".join([" and ".join(self.wanted), *self.unwanted])

    def columns(self) -> list[str]:
        return DESCRIPTOR_COLUMNS if _scorer(self.model).needs_local else ["vector"]

    def __call__(self, features: Features) -> tuple[FloatArray, dict[str, FloatArray]]:
        scores = dict(zip(self.model.classes, _scorer(self.model)(features).scores.astype(np.float64).T, strict=True))
        terms = [scores[name] for name in self.wanted] + [1 - scores[name] for name in self.unwanted]
        return np.min(terms, axis=0), scores


@with_options
def search(
    index: Place,
    *,
    like: Place | None = None,
    model: Place | None = None,
    class_: Names | None = None,
    and_: Names | None = None,
    not_: Names | None = None,
    top: int = 20,
    out: Place | None = None,
    **options: Any,
) -> SearchSummary:
    """Return the `top` images of `index` that are most `like` an image, or best fit a query on a `model`'s classes.

    The query asks for `class_` and all of `and_`, and none of `not_`. `out` names a PNG for a contact sheet.
    """
    if like is not None and (model is not None or class_ or and_ or not_):
        raise UsageError("--like does not go with --model, --class, --and or --not. Search in one way at a time.")
    if like is None and (model is None or not class_):
        raise UsageError("Nothing to search for. Give --like IMAGE, or both --model MODEL and --class NAME.")
    check_range("--top", top, ge=1)
    if out is not None and top > MOST_FRAMES:
        raise UsageError(f"A contact sheet holds at most {MOST_FRAMES} images. Lower --top, or leave out --out.")
    table = Table.open(locate(index), "index")
    recipe, shards = table.recipe, [shard for shard in table.shards() if shard.good]
    uri = None if like is None else image_key(like, recipe)
    target = None if out is None else png_target(out, uri)
    if target and not recipe.reads_images:
        raise UsageError(f"{table.location} holds vectors, which have no pictures. Leave out --out.")
    if not shards:
        raise FuzzydistError(f"{table.location} has no readable image. `fuzzydist status` shows the failures.")
    opened = None if model is None else Model.open(model)
    query = _fuzzy(opened, table, class_, and_, not_) if opened else _like(table, str(uri))

    scan = partial(_scan, query, recipe, top)
    named = any(options.values()) or os.environ.get("RAY_ADDRESS")
    here = not named and sum(shard.size for shard in shards) <= QUICK_BYTES
    best, done, total = _MATCHES.empty_table(), 0, sum(shard.good for shard in shards)
    with Cluster(ClusterOptions.of(options)) as cluster, progress("search") as show:
        for shard, found in zip(shards, map(scan, shards), strict=True) if here else cluster.map(scan, shards):
            best, done = _best([best, found], top), done + shard.good
            show(done, total)
    matches = best.to_pylist(maps_as_pydicts="strict")
    summary = SearchSummary(
        table.location, table.version, str(query), opened.id if opened else None, total, matches, target
    )
    if target:
        storage(target).write(target, _sheet(summary, f"like {_short(uri)}" if uri else summary.query))
    return summary


def _like(index: Table, uri: str) -> Like:
    recipe = index.recipe
    if not recipe.reads_images:
        if (features := stored_features(index, uri)) is None:
            raise FuzzydistError(f"{index.location} has no vector {uri}. Give a row's `uri`, as FILE#ID or FILE#ROW.")
        return Like(uri, features.vectors[0])
    try:
        picture = decoded(uri, read_image(uri), recipe.size)
        features = as_features(recipe.extractor(recipe.load_weights())(picture), recipe)
    except StorageError:
        if (features := stored_features(index, uri)) is None:  # an indexed image serves though its file is gone
            raise
    return Like(uri, features.vectors[0])


def _fuzzy(model: Model, index: Table, class_: Names | None, and_: Names | None, not_: Names | None) -> Fuzzy:
    index.require_recipe(model.recipe, "Search an index that has the model's recipe")
    known = list(model.classes)
    wanted, unwanted = (
        list(dict.fromkeys(split_names(class_, known) + split_names(and_, known))),
        split_names(not_, known),
    )
    if not wanted:
        raise UsageError("--class is empty. Give the name of a class.")
    return Fuzzy(
        replace(model, classes={name: model.classes[name] for name in known_classes(model, wanted + unwanted)}),
        wanted,
        unwanted,
    )


_loaded: dict[str, Scorer] = {}


def _scorer(model: Model) -> Scorer:
    key = f"{model.id} {list(model.classes)}"
    if key not in _loaded:  # so a worker loads the model once
        _loaded.clear()
        _loaded[key] = model.scorer()
    return _loaded[key]


def _scan(query: Like | Fuzzy, recipe: Recipe, top: int, shard: Shard) -> pa.Table:
    """Return a shard's best matches. Only these leave the worker."""
    best = _MATCHES.empty_table()
    for rows in _good_rows(shard, query.columns()):
        match, scores = query(features_of(rows, recipe))
        floor = best["score"][-1].as_py() if len(best) == top else -np.inf
        if len(kept := np.flatnonzero(match >= floor)):
            columns = {
                "uri": rows["uri"].take(kept),
                "id": rows["id"].take(kept),
                "score": match[kept],
                "scores": [[(name, own[row]) for name, own in scores.items()] for row in kept],
            }
            best = _best([best, pa.table(columns, _MATCHES)], top)
    return best


def _good_rows(shard: Shard, columns: list[str]) -> Iterator[pa.Table]:
    for group in read_rows(shard.uri, shard.size, np.arange(shard.rows), ["uri", "id", "error", *columns]):
        good = group if shard.good == shard.rows else group.filter(pc.is_null(group["error"]))
        for start in range(0, len(good), _ROWS_AT_ONCE):
            yield good.slice(start, _ROWS_AT_ONCE)


def _best(parts: list[pa.Table], top: int) -> pa.Table:
    """Ties go by key, so that the answer does not depend on the shards or on which finished first."""
    rows = pa.concat_tables(parts)
    return rows.take(pc.sort_indices(rows, [("score", "descending"), ("uri", "ascending")])[:top])


def _sheet(found: SearchSummary, title: str) -> bytes:
    from fuzzydist.report.figures.contact_sheet import contact_sheet

    subtitle = f"The best {len(found.matches):,} of {found.searched:,} images in {found.index}"
    return contact_sheet(title, subtitle, [(each["uri"], _short(each["uri"]), each["score"]) for each in found.matches])


def _short(uri: str) -> str:
    return "/".join(uri.split("/")[-2:])

"""`explain`: why one image gets its scores, as figures and as a picture."""

import textwrap
from dataclasses import field

import pyarrow as pa

from fuzzydist.descriptors.recipe import WHOLE
from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.fuzzy.features import Features, FloatArray
from fuzzydist.labels.verdicts import personal_tags
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import Names, Place, check_range, split_names
from fuzzydist.report.evidence import heat_map, strong_rules, strongest_point
from fuzzydist.report.images import thumbnail, training_images
from fuzzydist.report.queries import describe_image, image_uri, png_target, require_classes
from fuzzydist.report.reasons import TOP_CLASSES, Json, reasons, score_formula
from fuzzydist.settings import Settings, with_options
from fuzzydist.sources.reading import read_image
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import locate, storage
from fuzzydist.summary import Summary, abridged, grid
from fuzzydist.tables.features import as_features, stored_features
from fuzzydist.tables.table import Table

MOST_DRAWN = 20  # classes in one picture
_MOST_SENTENCES = 10  # the most reasons for ruling out that are printed; `to_dict` has them all
_MOST_RANKED, _RANKING_LENGTH = 50, 500  # with more classes than the first, the printed ranking is cut short
_PHOTO_SIDE = 1024
_TERMS = pa.schema({"class": pa.string(), "kind": pa.string(), "name": pa.string(), "contribution": pa.float64()})


class ExplainSummary(Summary):
    uri: str
    model: str  # its id
    label: str | None
    labels: list[str]
    possible: list[str]
    ranking: str
    scores: dict[str, float]
    confidences: dict[str, float]
    classes: list[Json]  # the explained classes, best first
    ruled_out: dict[str, str]  # a sentence for each class that is ruled out
    out: str | None
    tagged_by: str = "model"  # or "person"
    model_labels: list[str] | None = None  # the model's own tags, where a person has decided `labels`
    unsure: list[str] = field(default_factory=list)  # the classes that the evidence neither gives nor denies

    def to_arrow(self) -> pa.Table:
        """Return one row per contribution. A class's contributions add up to its score."""
        rows = []
        for explained in self.classes:
            parts: list[tuple[str, str | None, float]] = [("constant", None, explained["constant"])]
            parts += [("attribute", each["name"], each["contribution"]) for each in explained["attributes"]]
            parts += [("rule", str(each["rule"]), each["contribution"]) for each in explained["rules"]]
            rows += [dict(zip(_TERMS.names, (explained["name"], *part), strict=True)) for part in parts]
        return pa.Table.from_pylist(rows, _TERMS)

    def __str__(self) -> str:
        rows = [
            [each["name"], f"{each['confidence']:.2f}", f"{each['score']:.2f}", score_formula(each)]
            for each in self.classes
        ]
        shown = dict.fromkeys([*list(self.ruled_out)[:_MOST_SENTENCES], *(each["name"] for each in self.classes)])
        sentences = [self.ruled_out[name] for name in shown if name in self.ruled_out]
        if more := len(self.ruled_out) - len(sentences):
            sentences.append(f"{more:,} more ruled out; --json gives every reason.")
        for each in self.classes if self.label is None and self.model_labels is None else ():
            if not each["ruled_out"] and each["threshold"] is not None:
                sentences.insert(
                    0, f"{each['name']} is no tag: it scores below its threshold of {each['threshold']:.4g}."
                )
        if self.unsure:
            names = abridged(self.unsure, _MOST_SENTENCES)
            sentences.insert(0, f"Unsure, because the evidence neither gives nor denies it: {names}.")
        if self.model_labels is not None:
            sentences.insert(
                0, f"A person decided the tags. The model's own: {', '.join(self.model_labels) or 'none'}."
            )
        if taught := [each["name"] for each in self.classes if each["model_labelled"]]:
            sentences.append(f"Learnt from model-labelled examples: {', '.join(taught)}.")
        table = grid(["class", "confidence", "score", "made of"], rows, "  ")
        ranking = textwrap.shorten(self.ranking, _RANKING_LENGTH) if len(self.scores) > _MOST_RANKED else self.ranking
        verdict = self.label or ("unsure" if self.unsure else "none of these")
        lines = [f"{self.uri}: {verdict}", ranking, table, *sentences]
        return "\n".join([*lines, f"Picture: {self.out}"] if self.out else lines)


@with_options
def explain(
    model: Place,
    image: Place,
    out: Place | None = None,
    *,
    top: int = TOP_CLASSES,
    class_: Names | None = None,
    index: Place | None = None,
    settings: Settings,
) -> ExplainSummary:
    """Split the scores of `image` for the `top` leading classes, or for those in `class_`, and draw them to `out`.

    For a model of vectors, `image` is a row's key in `index`, or else in the indexes that it was trained on.
    """
    check_range("--top", top, ge=1)
    opened = Model.open(model)
    recipe, classes = opened.recipe, list(opened.classes)
    asked = split_names(class_, classes)
    require_classes(opened, asked)
    uri = image_uri(image, recipe)
    target = None if out is None else png_target(out, uri)
    if target and (len(asked) or min(top, len(classes))) > MOST_DRAWN:
        raise UsageError(f"A picture holds at most {MOST_DRAWN} classes. Ask for fewer, or leave out --out.")
    data, patch_grid, view = None, None, WHOLE
    if not recipe.reads_images:
        features = _stored_vector(opened, uri, index)
        key = digest(features.vectors[0].tobytes())
    elif index is not None:
        raise UsageError("--index is for models of vectors, and this one reads the image itself. Leave it out.")
    else:
        data = read_image(uri)
        key = digest(data)
        descriptors = describe_image(uri, data, recipe)
        features, patch_grid, view = as_features(descriptors, recipe), descriptors.patches, descriptors.view

    scorer = opened.scorer()
    said = personal_tags(opened.read_verdicts(), [key], classes)
    explanation = reasons(opened, scorer, features, 0 if asked else top, tuple(asked), said)
    heat_maps: dict[str, FloatArray | None] = {}
    for explained in explanation["classes"]:
        number = classes.index(explained["name"])
        # A heat map is scaled to its own range, so it would show only noise if no rule fires.
        heat = heat_maps[explained["name"]] = heat_map(scorer, number, patch_grid) if explained["regions"] else None
        explained["point"] = None if heat is None else strongest_point(heat, view)
        explained["strong_rules"] = strong_rules(explained, scorer.classes[number])
    if target:
        from fuzzydist.report.figures.explanation import FigureImages, explanation_figure

        rules = [rule for explained in explanation["classes"] for rule in explained["strong_rules"]]
        examples = training_images(opened, {patch["digest"] for rule in rules for patch in rule["patches"]})
        # The photo is decoded again, because the recipe's size may be too small to show.
        images = FigureImages(None if data is None else thumbnail(data, _PHOTO_SIDE), heat_maps, examples, view)
        name = uri[uri.partition("#")[0].rfind("/") + 1 :]  # the file's name, with its #member
        storage(target).write(target, explanation_figure(f"{name} · model {opened.id}", explanation, images))
    return ExplainSummary(uri=uri, model=opened.id, out=target, **explanation)


def _stored_vector(model: Model, uri: str, index: Place | None) -> Features:
    if index is not None:
        tables = [Table.open(locate(index), "index")]
    else:
        tables = [table for location in model.indexes if (table := Table.find(location, "index"))]
    for table in tables:
        table.require_recipe(model.recipe, "name another index with --index")
        if (features := stored_features(table, uri)) is not None:
            return features
    raise FuzzydistError(
        f"The model reads {model.recipe}, not images, and {'its indexes have' if index is None else 'the index has'} "
        f"no vector {uri}. Give a row's `uri`, as FILE#ID or FILE#ROW, and its index with --index."
    )

"""`explain`: why one image gets its scores, as figures and as a picture."""

from dataclasses import dataclass

import pyarrow as pa

from fuzzydist.commands.arguments import decoded, image_key, known_classes, png_target
from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.fuzzy.features import Features, FloatArray
from fuzzydist.models.model import Model
from fuzzydist.options import Names, Place, check_range, split_names
from fuzzydist.report.heat_maps import heat_map, strongest_point
from fuzzydist.report.patches import strong_rules, training_images
from fuzzydist.report.reasons import LEADING, Data, reasons, terms
from fuzzydist.sources.reading import read_image
from fuzzydist.storage.location import locate, storage
from fuzzydist.summary import Summary, grid
from fuzzydist.tables.features import as_features
from fuzzydist.tables.lookup import stored_features
from fuzzydist.tables.table import Table

MOST_DRAWN = 20  # classes in one picture
_MOST_SENTENCES = 10  # printed; `to_dict` has them all
_PHOTO = 1024
_PARTS = pa.schema({"class": pa.string(), "kind": pa.string(), "name": pa.string(), "contribution": pa.float64()})


@dataclass(frozen=True, repr=False)
class ExplainSummary(Summary):
    uri: str
    model: str  # its id
    label: str | None
    labels: list[str]
    possible: list[str]
    ranking: str
    scores: dict[str, float]
    confidences: dict[str, float]
    classes: list[Data]  # those explained, best first
    ruled_out: dict[str, str]  # one sentence each
    out: str | None

    def to_arrow(self) -> pa.Table:
        """Return one row per contribution. Those of a class add up to its score."""
        rows = []
        for own in self.classes:
            parts: list[tuple[str, str | None, float]] = [("constant", None, own["constant"])]
            parts += [("attribute", each["name"], each["contribution"]) for each in own["attributes"]]
            parts += [("rule", str(each["rule"]), each["contribution"]) for each in own["rules"]]
            rows += [dict(zip(_PARTS.names, (own["name"], *part), strict=True)) for part in parts]
        return pa.Table.from_pylist(rows, _PARTS)

    def __str__(self) -> str:
        rows = [[own["name"], f"{own['confidence']:.2f}", f"{own['score']:.2f}", terms(own)] for own in self.classes]
        shown = dict.fromkeys([*list(self.ruled_out)[:_MOST_SENTENCES], *(own["name"] for own in self.classes)])
        sentences = [self.ruled_out[name] for name in shown if name in self.ruled_out]
        if more := len(self.ruled_out) - len(sentences):
            sentences.append(f"{more:,} more ruled out; --json gives every reason.")
        lines = [
            f"{self.uri}: {self.label or 'none of these'}",
            self.ranking,
            grid(["class", "confidence", "score", "made of"], rows, "  "),
            *sentences,
        ]
        return "\n".join(lines + [f"Picture: {self.out}"] * bool(self.out))


def explain(
    model: Place,
    image: Place,
    out: Place | None = None,
    *,
    top: int = LEADING,
    class_: Names | None = None,
    index: Place | None = None,
) -> ExplainSummary:
    """Split the scores of `image` for the `top` leading classes, or for those in `class_`, and draw them to `out`.

    For a model of vectors, `image` is a row's key in `index`, or else in the indexes that it was trained on.
    """
    check_range("--top", top, ge=1)
    opened = Model.open(model)
    recipe, classes = opened.recipe, list(opened.classes)
    asked = known_classes(opened, split_names(class_, classes))
    uri = image_key(image, recipe)
    target = None if out is None else png_target(out, uri)
    if target and (len(asked) or min(top, len(classes))) > MOST_DRAWN:
        raise UsageError(f"A picture holds at most {MOST_DRAWN} classes. Ask for fewer, or leave out --out.")
    data, patch_grid = None, None
    if not recipe.reads_images:
        features = _stored_vector(opened, uri, index)
    elif index is not None:
        raise UsageError("--index is for models of vectors, and this one reads the image itself. Leave it out.")
    else:
        data = read_image(uri)
        described = recipe.extractor(recipe.load_weights())(decoded(uri, data, recipe.size))
        features, patch_grid = as_features(described, recipe), described.patches

    scorer = opened.scorer()
    found = reasons(opened, scorer, features, 0 if asked else top, tuple(asked))
    heats: dict[str, FloatArray | None] = {}
    for own in found["classes"]:
        number = classes.index(own["name"])
        # A map is relative, so where no rule fires it would show mere noise.
        heat = heats[own["name"]] = heat_map(scorer, number, patch_grid) if own["regions"] else None
        own["point"] = None if heat is None else strongest_point(heat)
        own["strong_rules"] = strong_rules(own, scorer.classes[number])
    summary = ExplainSummary(uri=uri, model=opened.id, out=target, **found)
    if target:
        from fuzzydist.report.figures.explanation import FigureImages, explanation_figure

        wanted = {
            patch["digest"] for own in found["classes"] for rule in own["strong_rules"] for patch in rule["patches"]
        }
        # The recipe's own decoding may be too small to show.
        photo = None if data is None else decoded(uri, data, _PHOTO).pixels
        if photo:
            photo.thumbnail((_PHOTO, _PHOTO))
        images = FigureImages(photo, heats, training_images(opened, wanted))
        name = uri[uri.partition("#")[0].rfind("/") + 1 :]
        storage(target).write(target, explanation_figure(f"{name} · model {opened.id}", found, images))
    return summary


def _stored_vector(model: Model, uri: str, index: Place | None) -> Features:
    if index is not None:
        tables = [Table.open(locate(index), "index")]
    else:
        tables = [table for location in model.indexes if (table := Table.find(location, "index"))]
    for table in tables:
        table.require_recipe(model.recipe, "Name another index with --index")
        if (features := stored_features(table, uri)) is not None:
            return features
    raise FuzzydistError(
        f"The model reads {model.recipe}, not images, and {'its indexes have' if index is None else 'the index has'} "
        f"no vector {uri}. Give a row's `uri`, as FILE#ID or FILE#ROW, and its index with --index."
    )

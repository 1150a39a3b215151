"""Why one image gets its scores, as figures and as a picture."""

import base64
import textwrap
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
from PIL import Image

from fuzzydist.descriptors.recipe import WHOLE, Box, Descriptors
from fuzzydist.errors import UsageError
from fuzzydist.fuzzy.features import Features, FloatArray
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.models.model import Model
from fuzzydist.notebooks import html_of
from fuzzydist.report.evidence import heat_map, strong_rules, strongest_point
from fuzzydist.report.images import training_images
from fuzzydist.report.reasons import Json, reasons, score_formula
from fuzzydist.summary import Summary, abridged, grid, unlisted
from fuzzydist.tables.results import PersonalTags

MOST_DRAWN = 20  # classes in one picture
PHOTO_SIDE = 1024
_MOST_SENTENCES = 10  # the most reasons for ruling out that are printed; `to_dict` has them all
_MOST_RANKED, _RANKING_LENGTH = 50, 500  # with more classes than the first, the printed ranking is cut short
_TERMS = pa.schema({"class": pa.string(), "kind": pa.string(), "name": pa.string(), "contribution": pa.float64()})


@dataclass(frozen=True)
class Drawing:
    """What the picture needs besides the figures. It is drawn only when it is asked for, as that takes a second."""

    model: Model
    photo: Image.Image | None  # None for a model of vectors
    heat_maps: dict[str, FloatArray | None]
    view: Box

    def png(self, explanation: Json) -> bytes:
        from fuzzydist.report.figures.explanation import FigureImages, explanation_figure

        require_drawable(len(explanation["classes"]))
        rules = [rule for explained in explanation["classes"] for rule in explained["strong_rules"]]
        examples = training_images(self.model, {patch["digest"] for rule in rules for patch in rule["patches"]})
        uri = explanation["uri"] or ""
        name = uri[uri.partition("#")[0].rfind("/") + 1 :]  # the file's name, with its #member
        caption = " · ".join(filter(None, [name, f"model {self.model.id}"]))
        return explanation_figure(caption, explanation, FigureImages(self.photo, self.heat_maps, examples, self.view))


class ExplainSummary(Summary):
    uri: str | None  # None for an image in memory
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
    drawing: Drawing | None = unlisted()

    @cached_property
    def png(self) -> bytes:
        """The picture of the explanation."""
        assert self.drawing
        return self.drawing.png(self.to_dict())

    def _repr_png_(self) -> bytes | None:
        return self.png if len(self.classes) <= MOST_DRAWN else None

    def _repr_html_(self) -> str:
        """A notebook prefers HTML to a picture, so the picture is in it."""
        text = f"<pre>{html_of(str(self))}</pre>"
        if (png := self._repr_png_()) is None:
            return text
        return f'<img src="data:image/png;base64,{base64.b64encode(png).decode()}" alt="" style="max-width:100%">{text}'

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
        lines = [f"{self.uri}: {verdict}" if self.uri else verdict, ranking, table, *sentences]
        return "\n".join([*lines, f"Picture: {self.out}"] if self.out else lines)


@dataclass(frozen=True)
class Subject:
    """The image to explain. A vector has only its `features`, and a `uri` if it is from an index."""

    uri: str | None
    features: Features
    said: PersonalTags | None
    descriptors: Descriptors | None = None
    photo: Image.Image | None = None


def explained(model: Model, scorer: Scorer, image: Subject, top: int, asked: list[str]) -> ExplainSummary:
    """Explain the classes that are `asked` for, or else the `top` leading ones."""
    patches, view = (image.descriptors.patches, image.descriptors.view) if image.descriptors else (None, WHOLE)
    explanation = reasons(model, scorer, image.features, 0 if asked else top, tuple(asked), image.said)
    heat_maps: dict[str, FloatArray | None] = {}
    for each in explanation["classes"]:
        number = list(model.classes).index(each["name"])
        # A heat map is scaled to its own range, so it would show only noise if no rule fires.
        heat = heat_maps[each["name"]] = heat_map(scorer, number, patches) if each["regions"] else None
        each["point"] = None if heat is None else strongest_point(heat, view)
        each["strong_rules"] = strong_rules(each, scorer.classes[number])
    drawing = Drawing(model, image.photo, heat_maps, view)
    return ExplainSummary(uri=image.uri, model=model.id, out=None, drawing=drawing, **explanation)


def require_drawable(classes: int) -> None:
    if classes > MOST_DRAWN:
        raise UsageError(f"A picture holds at most {MOST_DRAWN} classes. Ask for fewer, or leave out --out.")

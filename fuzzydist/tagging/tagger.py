"""`load`, and the tagger that it returns."""

import itertools
import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import IO, Any, overload

import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from fuzzydist.descriptors.recipe import Extractor, Recipe
from fuzzydist.errors import FuzzydistError, ImageError, UsageError
from fuzzydist.fuzzy.features import Arrays, Features
from fuzzydist.labels.verdicts import Verdict, personal_tags
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import Names, Place, check_range, split_names
from fuzzydist.report.queries import require_classes
from fuzzydist.report.reasons import TOP_CLASSES
from fuzzydist.tables.results import PersonalTags, scored_records
from fuzzydist.tagging.explanation import PHOTO_SIDE, ExplainSummary, Subject, explained
from fuzzydist.tagging.inputs import ImageInput, each_of, is_single
from fuzzydist.tagging.items import Item, describe
from fuzzydist.tagging.predictions import PREDICTIONS, Prediction, Predictions
from fuzzydist.tagging.videos import best_frame, video_of

IMAGE_COLUMNS, VECTOR_COLUMNS = ("bytes", "image", "path", "uri"), ("vector", "embedding")
_BATCH = 16
_KEPT = 4  # taggers and networks that a process keeps loaded
_loading = threading.Lock()


class Tagger:
    """One version of a model. Threads may share it, and its pickle holds the model, but not the network."""

    schema: pa.Schema = PREDICTIONS  # of `Predictions.to_arrow`

    def __init__(self, model: Model, arrays: list[Arrays] | None, verdicts: dict[str, Verdict]) -> None:
        self._model, self._scorer, self._verdicts = model, model.scorer(arrays), verdicts
        self._extractor: Extractor | None = None
        self.__name__ = "Tagger"  # Ray Data names a stage after its function

    @property
    def id(self) -> str:
        """The model's id, as in `MODEL@ID`."""
        return self._model.id

    @property
    def classes(self) -> list[str]:
        return list(self._model.classes)

    def __repr__(self) -> str:
        return f"<Tagger {self._model.location}@{self.id}: {len(self.classes):,} classes, {self._model.recipe}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._model, [self._scorer.shared, *self._scorer.classes], self._verdicts)

    @overload
    def predict(self, images: bytes | bytearray | memoryview | Place | Image.Image | IO[bytes]) -> Prediction: ...
    @overload
    def predict(self, images: NDArray[Any]) -> Any: ...
    @overload
    def predict(self, images: Iterable[Any]) -> Predictions: ...
    def predict(self, images: Any) -> Prediction | Predictions:
        """Tag a list or a column of images, and return a list. For one image that is in no list, return one prediction.

        An image is bytes, a path, an open file, a PIL image or a (height, width, 3) RGB array of uint8. A model of
        vectors takes vectors. One that cannot be used gets an `error`, and the others are tagged.
        """
        if is_single(images, self._model.recipe):
            return self._predictions([images])[0]
        return self._predictions(each_of(images))

    def __call__(self, batch: Any, column: str | None = None, prefix: str = "") -> Any:
        """Tag a batch as a stage of Ray Data or Daft. A single column gives an Arrow column of structs.

        An Arrow table comes back with the columns of a prediction, each with this `prefix`.
        The images are in `column`, or else in the first that it has of bytes, image, path and uri.
        """
        if not isinstance(batch, pa.Table | pa.RecordBatch):
            return self._predictions(each_of(batch)).to_arrow().to_struct_array().combine_chunks()
        names = batch.column_names
        known = [column] if column else IMAGE_COLUMNS if self._model.recipe.reads_images else VECTOR_COLUMNS
        if (source := next((name for name in known if name in names), None)) is None:
            raise UsageError(
                f"The batch has no column {' or '.join(known)}, but {', '.join(names)}. Name one as `column`."
            )
        added = [name for name in PREDICTIONS.names if name != "uri"]
        if taken := [prefix + name for name in added if prefix + name in names]:
            raise UsageError(f"The batch has a column {taken[0]!r} already. Give a `prefix`, such as 'predicted_'.")
        rows = self._predictions(each_of(batch[source])).to_arrow()
        for name in added:
            batch = batch.append_column(prefix + name, rows[name].combine_chunks())
        return batch

    def explain(self, image: ImageInput, *, top: int = TOP_CLASSES, class_: Names | None = None) -> ExplainSummary:
        """Split an image's scores for the `top` leading classes, or for those in `class_`.

        Of a video, it is the frame with the highest of those scores. A notebook shows the picture of it,
        and `.png` gives that picture's bytes.
        """
        check_range("--top", top, ge=1)
        require_classes(self._model, asked := split_names(class_, self.classes))
        self._load_network()
        if video := video_of(image, self._model.recipe):
            image = best_frame(video, self._predictions, asked or self.classes)
        item = Item(image, self._model.recipe, self._extractor, PHOTO_SIDE)
        describe([item], self._extractor)
        if isinstance(item.failure, ImageError):
            raise FuzzydistError(f"{item.uri or 'This image'} cannot be used: {item.failure}. Name another image.")
        if item.failure:
            raise item.failure
        assert item.features
        subject = Subject(item.uri, item.features, self._said([item]), item.descriptors, item.photo)
        return explained(self._model, self._scorer, subject, top, asked)

    def _load_network(self) -> None:
        if self._extractor is None and self._model.recipe.reads_images:
            with _loading:
                self._extractor = _extractor(self._model.recipe)

    def _predictions(self, images: Iterable[Any]) -> Predictions:
        """Each step is taken for several images in a row, which keeps its code and weights in the processor's cache."""
        self._load_network()  # a network that cannot be had is no fault of any one image
        recipe, predictions = self._model.recipe, Predictions()
        items = (Item(image, recipe, self._extractor) for image in images)
        while batch := list(itertools.islice(items, _BATCH)):
            describe(batch, self._extractor)
            scored = self._scored([item for item in batch if item.features])
            for item in batch:
                outcome = next(scored) if item.features else item.error_columns()
                predictions.append(Prediction(item.uri, item.digest if item.features else None, self.id, **outcome))
        return predictions

    def _scored(self, items: list[Item]) -> Iterator[dict[str, Any]]:
        parts = [item.features for item in items if item.features]
        scores = self._scorer(Features.concatenate(parts) if len(parts) > 1 else parts[0])
        yield from scored_records(scores, self.classes, self._model.ranking, self._said(items))

    def _said(self, items: list[Item]) -> PersonalTags | None:
        digests = [item.digest or "" for item in items]
        return personal_tags(self._verdicts, digests, self.classes) if self._verdicts else None


def load(model: Place) -> Tagger:
    """Load `model` (or `MODEL@ID`) and its network into this process, and return a tagger. It needs no Ray."""
    opened = Model.open(model)
    tagger = Tagger(opened, None, opened.read_verdicts())
    tagger._load_network()
    return tagger


@lru_cache(_KEPT)
def _extractor(recipe: Recipe) -> Extractor:
    return recipe.extractor(recipe.load_weights())


_unpickled_taggers: dict[tuple[str, ...], Tagger] = {}


def _unpickled(model: Model, arrays: list[Arrays], verdicts: dict[str, Verdict]) -> Tagger:
    """An engine may unpickle its stage for every task. A tagger never changes, so the worker keeps the first."""
    with _loading:
        if (key := (model.location, model.id, model.checksum)) not in _unpickled_taggers:
            if len(_unpickled_taggers) == _KEPT:
                del _unpickled_taggers[next(iter(_unpickled_taggers))]
            _unpickled_taggers[key] = Tagger(model, arrays, verdicts)
        return _unpickled_taggers[key]

"""`load`, and the tagger that it returns."""

import itertools
import threading
from collections.abc import Iterable
from functools import lru_cache
from typing import IO, Any, NamedTuple, overload

import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from fuzzydist.descriptors.recipe import Descriptors, Extractor, Recipe
from fuzzydist.errors import ErrorKind, FuzzydistError, ImageError, StorageError, UsageError
from fuzzydist.fuzzy.features import Arrays, Features
from fuzzydist.labels.verdicts import Verdict, personal_tags
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import Names, Place, check_range, split_names
from fuzzydist.report.queries import require_classes
from fuzzydist.report.reasons import TOP_CLASSES
from fuzzydist.storage.base import digest
from fuzzydist.tables.features import as_features
from fuzzydist.tables.results import PersonalTags, scored_records
from fuzzydist.tagging.explanation import PHOTO_SIDE, ExplainSummary, Subject, explained
from fuzzydist.tagging.inputs import Content, ImageInput, content_of, each_of, is_single, unwrapped, uri_of, vector_of
from fuzzydist.tagging.predictions import PREDICTIONS, Prediction, Predictions

IMAGE_COLUMNS, VECTOR_COLUMNS = ("bytes", "image", "path", "uri"), ("vector", "embedding")
_BATCH = 32  # images that are scored together
_KEPT = 4  # taggers and networks that a process keeps loaded
_loading = threading.Lock()


class _Described(NamedTuple):
    digest: str | None
    features: Features
    content: Content | None = None
    descriptors: Descriptors | None = None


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

        A notebook shows the picture of it, and `.png` gives that picture's bytes.
        """
        check_range("--top", top, ge=1)
        require_classes(self._model, asked := split_names(class_, self.classes))
        self._load_network()
        image, uri, photo = unwrapped(image), None, None
        try:
            found = self._described(image, uri := uri_of(image, self._model.recipe))
            if found.content:  # it is decoded again, because the recipe's size may be too small to show
                photo = found.content.picture(PHOTO_SIDE).pixels
                photo = photo.copy() if photo is image else photo
                photo.thumbnail((PHOTO_SIDE, PHOTO_SIDE))
        except ImageError as error:
            raise FuzzydistError(f"{uri or 'This image'} cannot be used: {error}. Name another image.") from error
        subject = Subject(uri, found.features, self._said([found.digest]), found.descriptors, photo)
        return explained(self._model, self._scorer, subject, top, asked)

    def _load_network(self) -> None:
        if self._extractor is None and self._model.recipe.reads_images:
            with _loading:
                self._extractor = _extractor(self._model.recipe)

    def _predictions(self, images: Iterable[Any]) -> Predictions:
        self._load_network()  # a network that cannot be had is no fault of any one image
        predictions, outcomes = Predictions(), map(self._outcome, images)
        while batch := list(itertools.islice(outcomes, _BATCH)):
            scored = iter(self._scored(good) if (good := [each for each in batch if each[1] is not None]) else ())
            predictions += [Prediction(**keys, **(next(scored) if found else {})) for keys, found in batch]
        return predictions

    def _outcome(self, image: Any) -> tuple[dict[str, Any], Features | None]:
        """Return a prediction's first fields, and the image's features unless it has failed."""
        keys: dict[str, Any] = {"uri": None, "digest": None, "model": self.id}
        try:
            keys["uri"] = uri_of(image := unwrapped(image), self._model.recipe)
            found = self._described(image, keys["uri"])
        except (ImageError, StorageError) as error:
            return keys | {"error": error.cause, "error_kind": error.kind.value}, None
        except Exception as error:  # as on a worker
            return keys | {"error": f"{type(error).__name__}: {error}", "error_kind": ErrorKind.UNAVAILABLE.value}, None
        return keys | {"digest": found.digest}, found.features

    def _described(self, image: Any, uri: str | None) -> _Described:
        recipe = self._model.recipe
        if self._extractor is None:
            vector = vector_of(image, recipe.size)
            return _Described(digest(vector.tobytes()), Features.of_vectors(vector[None]))
        content = content_of(image, uri)
        descriptors = self._extractor(content.picture(recipe.decoded_size))
        return _Described(content.digest, as_features(descriptors, recipe), content, descriptors)

    def _scored(self, images: list[tuple[dict[str, Any], Any]]) -> list[dict[str, Any]]:
        scores = self._scorer(Features.concatenate([each for _, each in images]) if len(images) > 1 else images[0][1])
        said = self._said([keys["digest"] for keys, _ in images])
        return list(scored_records(scores, self.classes, self._model.ranking, said))

    def _said(self, digests: list[str | None]) -> PersonalTags | None:
        return personal_tags(self._verdicts, [key or "" for key in digests], self.classes) if self._verdicts else None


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

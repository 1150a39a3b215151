"""A stored model: `model.json`, its id and its versions."""

import itertools
import json
import re
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.descriptors.registry import stored_recipe
from fuzzydist.errors import BusyError, DamagedModelError, FuzzydistError
from fuzzydist.fuzzy.features import Arrays
from fuzzydist.fuzzy.methods.base import Method
from fuzzydist.fuzzy.methods.registry import method_of
from fuzzydist.fuzzy.scorer import Scorer
from fuzzydist.labels.verdicts import Verdict, decoded_verdicts
from fuzzydist.migrations.models import upgraded_class, upgraded_model
from fuzzydist.migrations.scores import scorer_class
from fuzzydist.models.entries import AuditFigures, Background, HeldBack, Rollback, Threshold, TrainedClass
from fuzzydist.models.files import read_arrays, read_file, unfinished_entries
from fuzzydist.models.teaching import Teaching
from fuzzydist.option_kinds import Place
from fuzzydist.options import MethodOptions, RankingOptions
from fuzzydist.sources.labels.ranks import Ranks
from fuzzydist.storage.base import digest
from fuzzydist.storage.location import locate, require_vacant, storage
from fuzzydist.storage.presence import rebased
from fuzzydist.storage.threads import map_ahead
from fuzzydist.stored import stored_fields

FORMAT = 3
_NOT_STORED = ("location", "pinned", "etag", "given_id")
_ID = re.compile(r"[0-9a-f]{12}")
_PINNED = re.compile(rf"(.+)@({_ID.pattern})")


@dataclass(frozen=True)
class Model:
    location: str
    recipe: Recipe
    options: MethodOptions
    ranking: RankingOptions
    attributes: Ranks | None
    shared: str
    classes: dict[str, TrainedClass]  # sorted by name
    # These say where the model came from, and are no part of its id.
    indexes: list[str]
    label_files: list[str]
    versions: list[dict[str, str]] = field(default_factory=list)  # `id`, `trained` and perhaps `by`, oldest first
    background: Background | None = None
    refuses_background: bool = False  # after --no-background, so that --refresh draws none either
    teaching: Teaching | None = None
    source_labels: bool | None = None  # whether it learnt from those of its first index
    source_classes: list[str] | None = None  # the classes that have examples from there
    examples: str | None = None  # the file with the verdict on each example
    kept_rows: list[str] = field(default_factory=list)  # files with corrected images' descriptors
    renamed: dict[str, str] = field(default_factory=dict)  # each earlier name of a class, with its present one
    frozen: list[str] = field(default_factory=list)  # by its latest training
    audits: dict[str, AuditFigures] = field(default_factory=dict)  # of the classes as they are now
    asked_thresholds: str | None = None  # a digest of the thresholds and the audit that its latest training was given
    held_back: HeldBack | None = None
    rolled_back: Rollback | None = None
    # These two decide the tags, so they are part of the id.
    thresholds: dict[str, Threshold] = field(default_factory=dict)
    verdicts: str | None = None  # the file of `read_verdicts`
    given_id: str | None = None  # None until it is saved
    pinned: bool = field(default=False, compare=False)  # opened as MODEL@ID
    etag: str | None = field(default=None, compare=False)  # of the `model.json` it was read from
    written_to: str | None = field(default=None, compare=False)  # its location then

    @property
    def id(self) -> str:
        return self.given_id or self.checksum

    @property
    def checksum(self) -> str:
        """A hash of all that decides its results."""
        files = {name: trained.file for name, trained in self.classes.items()}
        parts: list[object] = [*map(stored_fields, (self.recipe, self.options, self.ranking)), self.shared, files]
        if self.thresholds or self.verdicts:
            parts += [{name: each.score for name, each in self.thresholds.items()}, self.verdicts]
        return digest(json.dumps(parts, sort_keys=True).encode())[:12]

    def id_after(self, previous: "Model | None") -> str:
        """Return its id as the next version. One that gives the same results keeps the id that they name."""
        return previous.id if previous and previous.checksum == self.checksum else self.checksum

    @property
    def method(self) -> Method:
        return method_of(self.options)

    def rebased(self, recorded: str) -> str:
        """Return where a location is now that the model's files name. It may have moved with the model."""
        return rebased(recorded, self.written_to, self.location)

    @classmethod
    def find(cls, location: str) -> Self | None:
        """Return the current model of a folder, or None where there is none."""
        uri = f"{location}/model.json"
        return cls._read(location, uri) if storage(uri).stat(uri) else None

    @classmethod
    def open(cls, place: Place) -> Self:
        """Open `MODEL`, or an earlier version as `MODEL@ID`."""
        location = locate(place)
        if model := cls.find(location):
            return model
        pinned = _PINNED.fullmatch(location)
        current = cls.find(locate(pinned[1] if pinned else location.rpartition("@")[0] or location))
        if current is None:
            raise FuzzydistError(f"{location} is not a model. Check the path, or make one with `fuzzydist train`.")
        return current.version(location.rpartition("@")[2])

    def version(self, model_id: str) -> Self:
        """Open a version that has been live, or was held back."""
        uri = f"{self.location}/versions/{model_id}.json"
        is_listed = model_id in (version["id"] for version in self.versions)
        if not is_listed and not (_ID.fullmatch(model_id) and storage(uri).stat(uri)):
            raise FuzzydistError(
                f"There is no version {self.location}@{model_id}. `fuzzydist status {self.location}` lists them."
            )
        return replace(self._read(self.location, uri), pinned=True, held_back=None, rolled_back=None)

    def earlier_id(self) -> str | None:
        """Return the version that was live before this one was trained. So a second rollback goes further back."""
        ids = [version["id"] for version in self.versions]
        trained = [n for n, each in enumerate(self.versions) if each["id"] == self.id and each.get("by") != "rollback"]
        return ids[trained[-1] - 1] if trained and trained[-1] else None

    @classmethod
    def for_writing(cls, location: str) -> Self | None:
        """Return the current model of a folder, or None where one may be created."""
        if (model := cls.find(location)) is None:
            if (pinned := _PINNED.fullmatch(location)) and cls.find(pinned[1]):
                raise FuzzydistError(f"{location} is one version, which never changes. Train {pinned[1]}.")
            require_vacant(location, "a model", unfinished_entries(location))
        return model

    def save(self, previous: "Model | None", by: str | None = None) -> "Model":
        """Make this the folder's current model, unless another run has replaced `previous` meanwhile.

        A version goes live `by` "rollback" or "accept", or else by its training.
        """
        versions, model_id = [*previous.versions] if previous else [], self.given_id or self.id_after(previous)
        model = replace(self, versions=versions, written_to=self.location, given_id=model_id)
        if not previous or previous.id != model.id:
            versions.append({"id": model.id, "trained": _now()} | ({"by": by} if by else {}))
        if model == previous:
            return model
        data = model._write_version()
        if not storage(self.location).replace(f"{self.location}/model.json", data, previous.etag if previous else None):
            raise BusyError(
                f"Another run has trained {self.location} meanwhile, so this one stops and leaves that model. "
                "Run again if the two had different examples."
            )
        return model

    def hold_back(self, candidate: "Model", worse: list[str]) -> "Model":
        """Stay the current model, and keep the `candidate` as a version that can be looked at."""
        is_known = self.held_back and (self.held_back.id, self.held_back.worse) == (candidate.id, worse)
        if candidate.id not in (version["id"] for version in self.versions):
            replace(candidate, written_to=self.location)._write_version()
        held_back = self.held_back if is_known else HeldBack(candidate.id, _now(), worse)
        # The copies of corrected images must outlast their rows, whichever model is live.
        return replace(self, held_back=held_back, kept_rows=candidate.kept_rows).save(self)

    def _write_version(self) -> bytes:
        fields = {name: value for name, value in asdict(self).items() if name not in _NOT_STORED}
        fields |= {name: stored_fields(getattr(self, name)) for name in ("recipe", "options", "ranking")}
        header = {"format": FORMAT, "id": self.id, "checksum": self.checksum}
        data = json.dumps(header | fields, indent=1, ensure_ascii=False).encode()
        storage(self.location).write(f"{self.location}/versions/{self.id}.json", data)
        return data

    def require_current(self) -> None:
        if not self.pinned and (now := Model.open(self.location)).id != self.id:
            raise BusyError(
                f"Model {self.id} of {self.location} has been superseded by {now.id}, so this run stops. "
                "Run again to score with the new one."
            )

    def verify(self) -> None:
        """Read every file once, so that a damaged model is refused before any work."""
        names = [*self._files(), *([self.verdicts] if self.verdicts else [])]
        for _ in map_ahead(lambda name: len(read_file(self.location, name)), names, 8):
            pass

    def damaged_files(self) -> set[str]:
        """Return those of the files that a training builds on which are missing or damaged."""

        def is_damaged(name: str) -> bool:
            try:
                return not read_file(self.location, name)
            except DamagedModelError:
                return True

        taught = (self.teaching.rows, self.teaching.texts) if self.teaching else ()
        background = self.background.file if self.background else None
        others = (self.verdicts, self.examples, background, *self.kept_rows, *taught)
        names = [*self._files(), *filter(None, others)]
        return set(itertools.compress(names, map_ahead(is_damaged, names, 8)))

    def scorer(self, arrays: list[Arrays] | None = None) -> Scorer:
        """Load the model's files, unless these are their `arrays`. The scorer keeps the order of `classes`."""
        shared, *classes = arrays or map_ahead(lambda name: read_arrays(self.location, name), self._files(), 8)
        thresholds = {n: self.thresholds[name].score for n, name in enumerate(self.classes) if name in self.thresholds}
        method = self.method
        kind = scorer_class(method.scorer_class, classes)
        return kind(shared, classes, self.options, self.ranking, thresholds, method.rule_form)

    def read_verdicts(self) -> dict[str, Verdict]:
        """Return, by digest, what people had said of images when this version was made. It decides their tags."""
        return decoded_verdicts(read_file(self.location, self.verdicts)) if self.verdicts else {}

    def read_examples(self) -> dict[str, Verdict]:
        """Return, by digest, the labels of its examples, if it lists them."""
        return decoded_verdicts(read_file(self.location, self.examples)) if self.examples else {}

    def figures(self) -> dict[str, dict[str, Any]]:
        """Return what a user is told of each class."""
        shown = ("examples", "precision", "recall", "confused_with", "distinct", "model_labelled", "agreement")
        figures = {}
        for name, trained in self.classes.items():
            threshold = self.thresholds.get(name)
            has_other_tags = threshold or self.ranking.alpha_cut  # than those that the bounds are for
            figures[name] = {key: getattr(trained, key) for key in shown} | {
                "least_precision": None if has_other_tags else trained.least_precision,
                "least_recall": None if has_other_tags else trained.least_recall,
                "threshold": threshold.score if threshold else None,
                "promised_precision": threshold.precision if threshold else None,
                "audit": str(self.audits[name]) if name in self.audits else None,
            }
        return figures

    def class_files(self, model_id: str) -> dict[str, str]:
        """Return each class's file in one version of this model, or nothing if it has no such version."""
        if model_id != self.id and model_id not in (version["id"] for version in self.versions):
            return {}
        version = self if model_id == self.id else self.version(model_id)
        return {name: trained.file for name, trained in version.classes.items()}

    def _files(self) -> list[str]:
        return [self.shared, *(trained.file for trained in self.classes.values())]

    @classmethod
    def _read(cls, location: str, uri: str) -> Self:
        data, etag = storage(uri).read_with_etag(uri)
        try:
            fields: dict[str, Any] = json.loads(data)
            if (found := fields.pop("format")) not in range(1, FORMAT + 1):
                raise FuzzydistError(
                    f"{uri} has format version {found}, and this release reads up to {FORMAT}. Upgrade fuzzydist."
                )
            fields = fields if found == FORMAT else upgraded_model(fields)
            stored_id, checksum = fields.pop("id"), fields.pop("checksum") if found == FORMAT else None
            fields |= {
                "recipe": stored_recipe(json.dumps(fields["recipe"]), uri),
                "options": MethodOptions(**fields["options"]),
                "ranking": RankingOptions(**fields["ranking"]),
                "classes": {
                    name: TrainedClass(**upgraded_class(entry)) for name, entry in sorted(fields["classes"].items())
                },
                "background": Background(**fields["background"]) if fields.get("background") else None,
                "teaching": Teaching(**fields["teaching"]) if fields.get("teaching") else None,
                "thresholds": {name: Threshold(**entry) for name, entry in fields.get("thresholds", {}).items()},
                "audits": {name: AuditFigures(**entry) for name, entry in fields.get("audits", {}).items()},
                "held_back": HeldBack(**fields["held_back"]) if fields.get("held_back") else None,
                "rolled_back": Rollback(**fields["rolled_back"]) if fields.get("rolled_back") else None,
            }
            model = cls(location, **fields, etag=etag, given_id=stored_id)
            if checksum not in (None, model.checksum):
                raise ValueError("its checksum does not match its content")
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            remedy = "Restore it from a backup, or train into a new folder"
            raise FuzzydistError(f"{uri} is damaged, or is not a fuzzydist model. {remedy}.") from error
        return replace(
            model,
            indexes=list(map(model.rebased, model.indexes)),
            label_files=list(map(model.rebased, model.label_files)),
            background=model.background and replace(model.background, index=model.rebased(model.background.index)),
        )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")

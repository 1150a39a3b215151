"""Each option of the jobs, declared once. Its flag, Python keyword, job key, schema and range all derive from here.

To add one, add a field to a group below, and read it where that group is used. A model stores `MethodOptions` and
`RankingOptions`, so the meaning and the default of their fields never change.
"""

import inspect
import operator
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import partial, wraps
from inspect import Parameter
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, cast, get_args

from fuzzydist.descriptors.networks.colours import for_each_colour
from fuzzydist.descriptors.registry import DEFAULT_DESCRIPTOR, SPELLINGS, checked_descriptor
from fuzzydist.environment import environment_variable
from fuzzydist.errors import UsageError

Place = str | os.PathLike[str]  # a location as a user writes it
Places = Place | Sequence[Place]
PlaceOrSwitch = Place | bool  # False turns it off, as does the flag's --no- form
Names = str | Sequence[str]  # a string is split at its commas
Words = Annotated[Places, "names, or files of descriptions"]  # annotated, so that it is another type than `Places`
Channels = float | str | Sequence[float | str]  # a number for all colours or for each; a string is split at its commas
Limit = int | str  # a count, or a percentage such as "5%"
Resources = Mapping[str, float]
ClassScores = Annotated[Mapping[str, float], "by class"]  # annotated, so that it is another type than `Resources`
Device = Literal["auto", "cpu", "cuda"]
Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"]
MethodName = Literal["merged", "rules", "fqrc"]
TNorm = Literal["min", "product"]
Membership = Literal["gaussian", "triangular", "bell"]

Verb = TypeVar("Verb", bound=Callable[..., Any])

DEFAULT_TEACHER, TEACHER_IMAGES = "hf:google/siglip2-base-patch16-224", 1000

_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


@dataclass(frozen=True)
class Option:
    """One field of a group, as the command line, the Python verbs and job files see it."""

    name: str
    type: Any  # of the Python keyword, which may always be None
    default: Any
    section: str | None  # its heading in `--help`
    help: str
    metavar: str | None = None
    choices: Collection[str] = ()
    checker: Callable[[Any, str], Any] | None = None  # does all of `check`, for a value with a form of its own
    switch: bool = False  # a flag that has no --no- form, as off is the same as not given
    bounds: Mapping[str, float] = field(default_factory=dict)  # by the keys of `_BOUNDS`
    estimator_bounds: Mapping[str, float] | None = None  # where the scikit-learn estimators accept more

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def description(self) -> str:
        unremarkable = self.default is None or self.is_a(bool)
        return self.help if unremarkable else f"{self.help} Default: {self.default}."

    @property
    def text_type(self) -> Any:
        """The type that the text of a flag or of a job file is parsed into."""
        if self.is_list:
            return list[str]
        if self.is_a(Resources, ClassScores):
            return dict[str, float]
        return next(filter(self.is_a, (bool, int, float)), str)

    @property
    def is_list(self) -> bool:
        return self.is_a(Places, Names, Words, Channels)

    def is_a(self, *types: Any) -> bool:
        return any(self.type == each | None for each in types)

    def check(self, value: Any, name: str) -> Any:
        """Return the value in its one form, so that 1 and 1.0 give the same model id. Errors call the option `name`."""
        if self.checker:
            return self.checker(value, name)
        if self.choices and value not in self.choices:
            *others, last = self.choices
            raise UsageError(f"{name} must be {', '.join(others)} or {last}, found {value!r}.")
        if self.is_a(int, float):
            check_range(name, value, **self.bounds)
            if self.is_a(int) and value % 1:
                raise UsageError(f"{name} must be a whole number, found {value}.")
            return self.text_type(value)
        if self.is_a(Limit) and not re.fullmatch(r"\d+|\d+(\.\d+)? ?%", str(value).strip()):
            raise UsageError(f"{name} takes a count or a percentage such as 5%, found {value!r}.")
        if self.is_a(Resources):
            for resource, amount in dict(value).items():
                is_share, is_whole = 0.0001 <= amount <= 1, amount > 1 and amount % 1 == 0
                if resource in ("CPU", "object_store_memory") or not (is_share or is_whole):
                    raise UsageError(
                        f"A task cannot ask for {resource}={amount:g}. Name GPU, memory or a resource of your own, "
                        "with a whole amount or a share from 0.0001 to 1."
                    )
        if self.is_a(ClassScores):
            for class_name, score in dict(value).items():
                check_range(f"{name} of {class_name}", score, ge=0, le=1)
            return {unicodedata.normalize("NFC", str(key)): float(score) for key, score in dict(value).items()}
        return list(value) if isinstance(value, Iterator) else value  # an iterator could be read only once


def _checked_colours(value: Any, name: str, **bounds: float) -> list[float]:
    numbers = for_each_colour(value, name)
    for number in numbers:
        if number > 1:
            raise UsageError(f"{name} is for colours from 0 to 1, found {number:g}. Divide it by 255.")
        check_range(name, number, **bounds)
    return numbers


def _checked_words(value: Any, _: str) -> list[str]:
    return [os.fspath(item) for item in ([value] if isinstance(value, str | os.PathLike) else value)]


def _checked_teacher(value: Any, name: str) -> str:
    if not re.fullmatch("hf:.+", str(value)):
        raise UsageError(f"{name} must be hf:NAME, such as {DEFAULT_TEACHER}, found {value!r}.")
    return str(value)


def _checked_patterns(value: Any, _: str) -> list[str]:
    """Commas part patterns, unless they are inside braces or brackets."""
    items = [value] if isinstance(value, str) else value
    parts = (part for item in items for part in re.findall(r"(?:\{[^{}]*\}|\[[^][]*\]|[^,])+", item))
    return [part.strip() for part in parts if part.strip()]


def _checked_buckets(value: Any, name: str) -> list[str]:
    buckets = [each.removeprefix("s3://").partition("/")[0] for each in split_names(value)]
    if odd := [bucket for bucket in buckets if not re.fullmatch(r"[\w.-]+", bucket)]:
        raise UsageError(f"{name} takes the names of buckets, found {odd[0]!r}.")
    return buckets


def option(default: Any, help: str, metavar: str | None = None, **more: Any) -> Any:
    """Declare a field of a group. `more` holds other attributes of `Option`, and bounds such as `ge=1`."""
    bounds = {kind: more.pop(kind) for kind in _BOUNDS if kind in more}
    return field(default=default, metadata={"help": help, "metavar": metavar, "bounds": bounds, **more})


@dataclass(frozen=True)
class OptionGroup:
    section: ClassVar[str | None] = None

    @classmethod
    def of(cls, given: Mapping[str, Any], defaults: Self | None = None) -> Self:
        """Pick this group's options from all that are `given`."""
        return replace(defaults or cls(), **{name: given[name] for name in options_in(cls) if name in given})


@dataclass(frozen=True)
class JobOptions(OptionGroup):
    out: Place | None = option(None, "The folder that gets train-index, model, index and results.", "DIR")
    train: Place | None = option(None, "The examples: one folder per class.", "SOURCE")
    input: Place | None = option(None, "The images to classify, or only to index.", "SOURCE")
    model: Place | None = option(None, "An existing model, to use in place of training one.", "MODEL[@ID]")
    max_unknown: Limit | None = option(None, "Fail above this count or share of unknown images in the run.", "N|N%")
    dry_run: bool = option(False, "Say what would be done, and write nothing.", switch=True)


@dataclass(frozen=True)
class RecipeOptions(OptionGroup):
    section = "Images"
    descriptor: str | None = option(
        None, f"For a new index: {SPELLINGS}. Default: {DEFAULT_DESCRIPTOR}.", "NAME", checker=checked_descriptor
    )
    size: int | None = option(
        None, "Pixels, for a new index. Default: 168; 256 for sift and orb; a named network's own.", "PIXELS", ge=1
    )


@dataclass(frozen=True)
class NetworkOptions(OptionGroup):
    """The preprocessing of an ONNX file. For `hf:` and `timm:`, each of these replaces the published one."""

    section = "A named network's preprocessing, for a new index"
    mean: Channels | None = option(
        None,
        "Subtracted from colours of 0 to 1. ONNX default: ImageNet's.",
        "R,G,B",
        checker=partial(_checked_colours, ge=0),
    )
    std: Channels | None = option(
        None,
        "The colours are then divided by this. ONNX default: ImageNet's.",
        "R,G,B",
        checker=partial(_checked_colours, gt=0),
    )
    bgr: bool | None = option(None, "The network takes blue first, and --mean and --std are in that order.")
    crop: float | None = option(
        None, "Keep this share of the shorter side, around the centre. 0 keeps all, as for ONNX.", "R", ge=0, le=1
    )
    interpolation: Interpolation | None = option(None, "ONNX default: bicubic.", choices=get_args(Interpolation))
    onnx_outputs: Names | None = option(
        None, "The vector's output, the features' or both.", "A,B", checker=lambda names, _: split_names(names)
    )


@dataclass(frozen=True)
class SourceOptions(OptionGroup):
    section = "Images"
    label_columns: Names | None = option(None, "The 0/1 label columns of a manifest or a table of vectors.", "A,B")
    label_depth: int | None = option(None, "The folders at this depth are the classes. Default: 1.", "N", ge=1, le=100)
    include: Names | None = option(
        None, "List only images that match, such as '*.jpg'.", "PATTERN", checker=_checked_patterns
    )
    exclude: Names | None = option(
        None, "Pass over files and folders that match.", "PATTERN", checker=_checked_patterns
    )
    key_by_id: bool = option(False, "Know a vector by its id alone, whichever file it is in.", switch=True)


@dataclass(frozen=True)
class BucketOptions(OptionGroup):
    """How to reach other people's buckets. The storage reads these from the environment, which workers are sent."""

    section = "S3"
    variables: ClassVar = {"unsigned": "FUZZYDIST_UNSIGNED", "requester_pays": "FUZZYDIST_REQUESTER_PAYS"}
    unsigned: Names | None = option(
        None, "Public buckets, to read without credentials.", "A,B", checker=_checked_buckets
    )
    requester_pays: Names | None = option(
        None, "Buckets whose requests you agree to pay for.", "A,B", checker=_checked_buckets
    )

    @classmethod
    def in_force(cls) -> Self:
        return cls.of({key: _checked_buckets(os.environ.get(name, ""), name) for key, name in cls.variables.items()})

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            for key, name in self.variables.items():
                if buckets := getattr(self, key):
                    stack.enter_context(environment_variable(name, ",".join(buckets)))
            yield


@dataclass(frozen=True)
class SyncOptions(OptionGroup):
    """Where a run describes images, and how it treats those that are gone or fail."""

    section = "Images"
    prune: bool = option(False, "Remove the rows of images that are gone from the source.", switch=True)
    retry_failed: bool = option(False, "Try again the images that failed for good.", switch=True)
    redo: Names | None = option(
        None, "Process the matching images again, changed or not.", "PATTERN", checker=_checked_patterns
    )
    max_failed: Limit | None = option(None, "Fail above this many new failures, or share of the images seen.", "N|N%")
    device: Device = option("auto", "Where a network runs. auto takes GPUs if there are any.", choices=get_args(Device))
    image_timeout: float = option(60, "Give up on an image after this many seconds.", "SECONDS", gt=0, le=1200)


@dataclass(frozen=True)
class TrainingOptions(OptionGroup):
    """What one training learns from."""

    section = "Training"
    labels: Places | None = option(None, "Files of path,label rows. Later files win.", "FILE")
    source_labels: bool = option(True, "Whether folders and manifests give labels. Default: those of the examples do.")
    classes: Names | None = option(None, "Train only these classes.", "A,B")
    drop: Names | None = option(None, "Leave these classes out of the model.", "A,B")
    refresh: bool = option(False, "Retrain every class, and draw the background again.", switch=True)
    attributes: Place | None = option(None, "Learn relative attributes from this ordering of the classes.", "FILE")
    background: PlaceOrSwitch | None = option(
        None, 'Learn "none of these" from a sample of this index. Default for `run`: its input.', "INDEX"
    )


@dataclass(frozen=True)
class WordOptions(OptionGroup):
    """Classes from words. A model keeps these, so none has a default here."""

    section = "Classes from words"
    words: Words | None = option(
        None, "Names of classes, or a file of label,description rows.", "A,B|FILE.csv", checker=_checked_words
    )
    teacher: str | None = option(
        None, f"The network that labels a sample. Default: {DEFAULT_TEACHER}.", "hf:NAME", checker=_checked_teacher
    )
    teacher_images: int | None = option(
        None, f"The most images that it labels. Default: {TEACHER_IMAGES}.", "N", ge=1, le=5000
    )


@dataclass(frozen=True)
class ThresholdOptions(OptionGroup):
    """From which score on a class is a tag. Changing a threshold rescores the images, and trains nothing."""

    section = "Thresholds"
    audit: Place | None = option(None, "Set the thresholds from this answered audit.", "FILE")
    precision: float | None = option(None, "The precision to promise, with 90% confidence.", "R", gt=0, lt=1)
    threshold: ClassScores | None = option(None, "Tag a class from this score on. Default: 0.25.", "CLASS=SCORE")

    def check(self) -> None:
        if (self.audit is None) != (self.precision is None):
            raise UsageError("--audit and --precision go together, as in --audit audit.csv --precision 0.9.")


@dataclass(frozen=True)
class MethodOptions(OptionGroup):
    """What a class's file depends on, besides its examples. Changing one of these retrains every class."""

    section = "The method, and the papers' variants"
    format_1_fields = (  # never add to these
        *("method", "paper", "miss_rate", "seed", "t_norm", "membership", "bins"),
        *("core_at_mean", "wide_support", "sum_memberships"),
    )
    method: MethodName = option("merged", "The classifier.", choices=get_args(MethodName))
    paper: bool = option(False, "Train the method rules or fqrc exactly as its paper prints it.")
    miss_rate: float = option(
        0.02, "How often a true class may be ruled out.", "R", ge=0.0001, le=0.5, estimator_bounds={"gt": 0, "lt": 1}
    )
    seed: int = option(0, "Seeds the training.", "N", ge=0, le=2**31)
    t_norm: TNorm | None = option(None, "The rules' AND. Default: product; min as printed.", choices=get_args(TNorm))
    membership: Membership = option("gaussian", "The shape of the rules' fuzzy sets.", choices=get_args(Membership))
    bins: int = option(50, "The number of bins in a histogram.", "N", ge=1, le=1000, estimator_bounds={"ge": 1})
    # The three ways in which the FQRC authors' later program departs from their paper.
    core_at_mean: bool = option(False, "A trapezoid's core includes the bins at the mean.")
    wide_support: bool = option(False, "A trapezoid's support reaches one bin past the data.")
    sum_memberships: bool = option(False, "Add memberships instead of multiplying them.")


@dataclass(frozen=True)
class RankingOptions(OptionGroup):
    """How confidences are cut and written. Changing one of these rescores the images, and trains nothing."""

    section = "The ranking"
    format_1_fields = ("alpha_cut", "equal_within", "much_higher")  # never add to these
    alpha_cut: float = option(0.0, "Rule out a class below this confidence.", "R", ge=0, le=1)
    equal_within: float = option(0.0, "Write ≡ up to this gap between confidences.", "R", ge=0, le=1)
    much_higher: float = option(0.5, "Write ≫ above this gap between confidences.", "R", ge=0, le=1)

    def check(self) -> None:
        check_range("--much-higher", self.much_higher, ge=self.equal_within)


@dataclass(frozen=True)
class RayOptions(OptionGroup):
    section = "Ray"
    address: str | None = option(None, "A cluster's head node. Default: RAY_ADDRESS, or start Ray here.", "HOST:PORT")
    workers: int | None = option(None, "Use at most this many cores.", "N", ge=1)


@dataclass(frozen=True)
class ClusterOptions(RayOptions):
    resources: Resources | None = option(None, "Ray resources that each task needs, beside one core.", "NAME=AMOUNT")
    worker_wait: float = option(30, "Wait this long for a usable node while none is starting.", "SECONDS", ge=0)


def options_in(*groups: type[OptionGroup]) -> dict[str, Option]:
    return {
        each.name: Option(each.name, cast(Any, each.type) | None, each.default, group.section, **each.metadata)
        for group in groups
        for each in fields(group)
    }


_INDEXING = (RecipeOptions, NetworkOptions, SourceOptions, SyncOptions, BucketOptions)
TRAINING = (TrainingOptions, WordOptions, ThresholdOptions, MethodOptions, RankingOptions)
JOB_KEYS = options_in(JobOptions, *_INDEXING, *TRAINING, ClusterOptions)
OPTIONS_OF_VERB = {
    "run": JOB_KEYS,
    "index": options_in(*_INDEXING, RayOptions),
    "train": options_in(*TRAINING, BucketOptions, RayOptions) | {"device": JOB_KEYS["device"]},
    "classify": options_in(SourceOptions, SyncOptions, BucketOptions, RayOptions),
    "compare": {key: JOB_KEYS[key] for key in ("label_columns", "label_depth", "include", "exclude")}
    | options_in(NetworkOptions, BucketOptions, RayOptions),
    "search": options_in(BucketOptions, RayOptions),
    **dict.fromkeys(("explain", "report"), options_in(BucketOptions)),
    **dict.fromkeys(("compact", "demo"), options_in(RayOptions)),
}


def with_options(verb: Verb) -> Verb:
    """Give a verb its options as keywords. It receives in `**options` those that are not None, each checked."""
    options, signature = OPTIONS_OF_VERB[verb.__name__], inspect.signature(verb)
    *parameters, _ = signature.parameters.values()
    for each in options.values():
        default = None if verb.__name__ in ("run", "train") else each.default  # a job file or a model may supply it
        parameters.append(Parameter(each.name, Parameter.KEYWORD_ONLY, default=default, annotation=each.type))
    signature = signature.replace(parameters=parameters)

    @wraps(verb)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(*arguments, **keywords).arguments
        for name, each in options.items():
            if (value := given.pop(name, None)) is not None:
                given[name] = each.check(value, each.flag)
        with BucketOptions.of(given).applied():
            return verb(**given)

    cast(Any, checked).__signature__ = signature
    return cast(Verb, checked)


def check_range(name: str, value: float, **bounds: float) -> None:
    if not all(getattr(operator, kind)(value, bound) for kind, bound in bounds.items()):
        allowed = " and ".join(f"{_BOUNDS[kind]} {bound}" for kind, bound in bounds.items())
        raise UsageError(f"{name} must be {allowed}, found {value}.")


def check_estimator_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters that are options, each checked. scikit-learn expects a ValueError for a wrong one."""
    try:
        return {
            name: replace(each, bounds=each.estimator_bounds or each.bounds).check(parameters[name], name)
            for name, each in options_in(MethodOptions, RankingOptions).items()
            if parameters.get(name) is not None
        }
    except UsageError as error:
        raise ValueError(str(error)) from None


def exceeds(limit: Limit | None, count: int, total: int) -> bool:
    text = str(limit).strip()
    return limit is not None and count > (Fraction(text[:-1].strip()) / 100 * total if "%" in text else int(text))


def split_names(given: Names | None, known: Sequence[str] = ()) -> list[str]:
    """Return class or column names. One of the `known` names stays whole, even if it has a comma."""
    items = [given] if isinstance(given, str) else given or ()
    typed = [unicodedata.normalize("NFC", item) for item in items]
    parts = (part for item in typed for part in ([item] if item in known else map(str.strip, item.split(","))))
    return list(dict.fromkeys(part for part in parts if part))

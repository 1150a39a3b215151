"""The kinds of value that an option can have, and how an option is declared and checked."""

import operator
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Annotated, Any, ClassVar, Self, cast

from fuzzydist.errors import UsageError

Place = str | os.PathLike[str]  # a location as a user writes it
Places = Place | Sequence[Place]
PlaceOrSwitch = Place | bool  # False turns it off, as does the flag's --no- form
Names = str | Sequence[str]  # a string is split at its commas
Words = Annotated[Places, "names, or files of descriptions"]  # annotated, so that it is another type than `Places`
Channels = float | str | Sequence[float | str]  # a number for all colours or for each; a string is split at its commas
Limit = int | str  # a count, or a percentage such as "5%"
Renames = str | Sequence[str] | Mapping[str, str]  # each string is OLD=NEW
Resources = Mapping[str, float]
ClassScores = Annotated[Mapping[str, float], "by class"]  # annotated, so that it is another type than `Resources`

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
        return self.is_a(Places, Names, Words, Channels, Renames)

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


def options_in(*groups: type[OptionGroup]) -> dict[str, Option]:
    return {
        each.name: Option(each.name, cast(Any, each.type) | None, each.default, group.section, **each.metadata)
        for group in groups
        for each in fields(group)
    }


def check_range(name: str, value: float, **bounds: float) -> None:
    if not all(getattr(operator, kind)(value, bound) for kind, bound in bounds.items()):
        allowed = " and ".join(f"{_BOUNDS[kind]} {bound}" for kind, bound in bounds.items())
        raise UsageError(f"{name} must be {allowed}, found {value}.")


def exceeds(limit: Limit | None, count: int, total: int) -> bool:
    text = str(limit).strip()
    return limit is not None and count > (Fraction(text[:-1].strip()) / 100 * total if "%" in text else int(text))


def split_names(given: Names | None, known: Sequence[str] = ()) -> list[str]:
    """Return class or column names. One of the `known` names stays whole, even if it has a comma."""
    items = [given] if isinstance(given, str) else given or ()
    typed = [unicodedata.normalize("NFC", item) for item in items]
    parts = (part for item in typed for part in ([item] if item in known else map(str.strip, item.split(","))))
    return list(dict.fromkeys(part for part in parts if part))

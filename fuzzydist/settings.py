"""All options of one call, checked and typed, and the decorator that gives a verb its options as keywords."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import wraps
from inspect import Parameter
from typing import Any, Self, TypeVar, cast

from fuzzydist import options
from fuzzydist.option_kinds import OptionGroup, options_in

Group = TypeVar("Group", bound=OptionGroup)
Returned = TypeVar("Returned")


@dataclass(frozen=True)
class Settings:
    job: options.JobOptions
    recipe: options.RecipeOptions
    network: options.NetworkOptions
    source: options.SourceOptions
    sync: options.SyncOptions
    buckets: options.BucketOptions
    training: options.TrainingOptions
    words: options.WordOptions
    thresholds: options.ThresholdOptions
    method: options.MethodOptions
    ranking: options.RankingOptions
    exports: options.TagExportOptions
    cluster: options.ClusterOptions
    given: frozenset[str] = field(default=frozenset(), kw_only=True)  # the names of the options that were set
    passed: frozenset[str] = field(default=frozenset(), kw_only=True)  # those too that were emptied or switched off

    @classmethod
    def of(cls, **values: object) -> Self:
        """The values have been checked. An empty list and a switch that is off count as not set, but 0 is a value."""
        given = {
            name: value
            for name, value in values.items()
            if value not in (None, [], (), {}) and (value or not options.JOB_KEYS[name].switch)
        }
        groups: list[Any] = [group.of(given) for group in _GROUPS.values()]
        return cls(*groups, given=frozenset(given), passed=frozenset(values))

    def values(self) -> dict[str, object]:
        """Return the options that were set, by name, as they are written in flags and job files."""
        every = {
            name: getattr(getattr(self, key), name) for key, group in _GROUPS.items() for name in options_in(group)
        }
        return {name: value for name, value in every.items() if name in self.given}

    def having(self, **values: object) -> Self:
        return self.of(**self.values() | values)

    def over(self, stored: Group) -> Group:
        """Return options that a model has stored, with those that were set in their place."""
        return stored.of(self.values(), stored)


_GROUPS = {each.name: cast(type[OptionGroup], each.type) for each in fields(Settings) if not each.kw_only}


def with_options(verb: Callable[..., Returned]) -> Callable[..., Returned]:
    """Turn a verb's last parameter, `settings`, into one keyword for each of its options.

    Editors and type checkers find those keywords in the package's stub, which `cli/stub.py` writes.
    """
    own, signature = options.OPTIONS_OF_VERB[verb.__name__], inspect.signature(verb)
    *parameters, _ = signature.parameters.values()
    for each in own.values():
        default = None if verb.__name__ in ("run", "train") else each.default  # a job file or a model may supply it
        parameters.append(Parameter(each.name, Parameter.KEYWORD_ONLY, default=default, annotation=each.type))
    signature = signature.replace(parameters=parameters)

    @wraps(verb)
    def checked(*arguments: Any, **keywords: Any) -> Returned:
        bound = signature.bind(*arguments, **keywords).arguments
        given = ((each, bound.pop(name, None)) for name, each in own.items())
        settings = Settings.of(
            **{each.name: each.check(value, each.flag) for each, value in given if value is not None}
        )
        with settings.buckets.applied():
            return verb(**bound, settings=settings)

    described = (f"{name}: {each.description}" for name, each in own.items())
    checked.__doc__ = "\n".join([inspect.getdoc(verb) or "", "", *described])
    cast(Any, checked).__signature__ = signature
    return checked

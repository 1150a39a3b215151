"""The options of a training: the user's, over those of the existing model, over the defaults."""

from dataclasses import asdict, fields, replace
from typing import Any, TypedDict, get_args

from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import UsageError
from fuzzydist.models.model import Model
from fuzzydist.options import RANGES, Membership, Method, Options, RankingOptions, TNorm
from fuzzydist.storage.arguments import Names, Places
from fuzzydist.storage.location import Place


class Choices(TypedDict, total=False):
    """The keyword arguments of `train`, which `run` takes too. None is as good as leaving one out."""

    labels: Places | None
    source_labels: bool | None
    classes: Names | None
    drop: Names | None
    refresh: bool | None
    attributes: Place | None
    method: Method | None
    paper: bool | None
    miss_rate: float | None
    seed: int | None
    t_norm: TNorm | None
    membership: Membership | None
    bins: int | None
    core_at_mean: bool | None
    wide_support: bool | None
    sum_memberships: bool | None
    alpha_cut: float | None
    equal_within: float | None
    much_higher: float | None


def require_known(choices: Choices) -> None:
    if unknown := choices.keys() - Choices.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")


def settle(choices: Choices, previous: Model | None, recipe: Recipe) -> tuple[Options, RankingOptions]:
    require_known(choices)
    vectors = recipe.descriptor == "vectors"
    options = previous.options if previous else Options(method="fqrc" if vectors else "merged")
    ranking = previous.ranking if previous else RankingOptions()
    options, ranking = (
        replace(options, **_given(choices, options)),
        replace(ranking, **_given(choices, ranking)),
    )
    values = asdict(options) | asdict(ranking)
    for name, allowed in (("method", Method), ("t_norm", TNorm), ("membership", Membership)):
        if values[name] not in (None, *get_args(allowed)):
            raise UsageError(f"{_flag(name)} takes {' or '.join(get_args(allowed))}, found {values[name]!r}.")
    ranges = RANGES | {"much_higher": (ranking.equal_within, 1)}
    for name, (least, most) in ranges.items():
        if not least <= values[name] <= most:
            raise UsageError(f"{_flag(name)} must be from {least} to {most}, found {values[name]}.")
    if options.paper and options.method == "merged":
        raise UsageError("Neither paper merges the two methods. Add --method rules or --method fqrc to --paper.")
    if options.method == "rules" and vectors:
        raise UsageError("The rules need local descriptors, which vectors lack. Use --method fqrc.")
    if options.method == "rules" and choices.get("attributes"):
        raise UsageError("The rules use no attributes. Leave out --attributes, or use --method fqrc or merged.")
    return options, ranking


def _given(choices: Choices, defaults: Options | RankingOptions) -> dict[str, Any]:
    given: dict[str, Any] = {field.name: choices.get(field.name) for field in fields(defaults)}
    # 1 and 1.0 must give the same model id.
    return {
        name: float(value) if isinstance(getattr(defaults, name), float) else value
        for name, value in given.items()
        if value is not None
    }


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")

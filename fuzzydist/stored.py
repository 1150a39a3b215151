"""How recipes and options are stored, so that a field added later changes nothing that is stored already."""

from dataclasses import asdict, fields
from typing import Any

# Format 1 always stores these, and a model's id depends on them. Never add to this set.
_ALWAYS_STORED = {
    *("descriptor", "size", "edition", "weights", "alpha_cut", "equal_within", "much_higher", "method", "paper"),
    *("miss_rate", "seed", "t_norm", "membership", "bins", "core_at_mean", "wide_support", "sum_memberships"),
}


def stored_fields(settings: Any) -> dict[str, Any]:
    """Return a dataclass's fields, without the later ones that are at their default.

    So a later field's default must mean what the product did before the field existed, and must never change.
    """
    defaults = {each.name: each.default for each in fields(settings)}
    return {
        name: value for name, value in asdict(settings).items() if name in _ALWAYS_STORED or value != defaults[name]
    }

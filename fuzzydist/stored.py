"""How recipes and options are stored, so that a field added later changes nothing that is stored already."""

from dataclasses import MISSING, asdict, fields
from typing import Any


def stored_fields(settings: Any) -> dict[str, Any]:
    """Return a dataclass's `format_1_fields`, and those of its later fields that are not at their default.

    So a later field's default must mean what the product did before the field existed, and must never change.
    """
    defaults = {f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in fields(settings)}
    values = asdict(settings).items()
    return {name: value for name, value in values if name in settings.format_1_fields or value != defaults[name]}

"""What a column's name says of its content. Whole words count, so `texture` is no `text`."""

import re

_OF_LABELS = re.compile(r"(label|class|tag|target)(s|es|name|id)?|categor(y|ies)|choices|species|truth")
_OF_OTHER_THINGS = re.compile(
    r"(text|caption|prompt|description|comment|note|url|licen[cs]e|id)s?|title|width|height|(file)?size|bytes"
    r"|date|(date)?time(stamp)?|year|photographer|author|owner|creator|credit|copyright|camera|source|split|fold"
    r"|batch|folder|dir(ectory)?|path|format|extension|lat(itude)?|lon(gitude)?|hash|md5|sha\d*"
)


def names_labels(column: str) -> bool:
    return any(map(_OF_LABELS.fullmatch, _words(column)))


def names_no_labels(column: str) -> bool:
    """Whether a column evidently holds something else, such as captions or sizes."""
    words = _words(column)
    return not words or (any(map(_OF_OTHER_THINGS.fullmatch, words)) and not names_labels(column))


def _words(column: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).casefold())

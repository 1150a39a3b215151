"""The patterns of --include, --exclude and --redo, as regular expressions that Python, Arrow and DuckDB all read."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.options import SourceOptions

_BETWEEN_NAMES = "[/#]"  # a container counts as a folder
_TOKEN = re.compile(r"\*\*/|\*\*|\[!?[^\]\[/]+\]|\{[^{}]*\}|.", re.DOTALL)
_WILDCARDS = {"**/": f"(?:.*{_BETWEEN_NAMES})?", "**": ".*", "*": "[^/]*", "?": "[^/]", "/": _BETWEEN_NAMES}


def pattern_regex(patterns: Sequence[str] | None, root: str = "") -> str | None:
    """Return what matches a path below `root`, written with its leading slash, if any of the patterns does.

    A pattern matches any run of whole names in the path, so it also matches everything in a folder that it names.
    """
    forms = [
        unicodedata.normalize(form, each)
        for pattern in patterns or ()
        for each in _readings(pattern, root)
        for form in ("NFC", "NFD")
    ]
    return f"(?is)(?:{'|'.join(map(_run_of_names, dict.fromkeys(forms)))})" if forms else None


def _readings(pattern: str, root: str) -> list[str]:
    """A shell completes a pattern with the path or the name of the source in front."""
    pattern = pattern.rstrip("/")
    name = re.split(_BETWEEN_NAMES, root)[-1].removesuffix(".zip").removesuffix(".tar")
    starts = [start for start in (".", root, name) if start and pattern.startswith(f"{start}/")]
    return [pattern, *(pattern.removeprefix(start) for start in starts)]


def _run_of_names(pattern: str) -> str:
    start = "^" if pattern.startswith("/") else f"(?:^|{_BETWEEN_NAMES})"
    return f"{start}{_translated(pattern)}(?:{_BETWEEN_NAMES}|$)"


def _translated(pattern: str) -> str:
    return "".join(map(_translated_token, _TOKEN.findall(pattern)))


def _translated_token(token: str) -> str:
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if len(token) == 1:
        return re.escape(token)
    if token[0] == "{":
        return f"(?:{'|'.join(map(_translated, token[1:-1].split(',')))})"
    is_negated = token[1] == "!" and len(token) > 3
    ranges = (sorted(each[::2]) for each in re.findall(".-.|.", token[1 + is_negated : -1], re.DOTALL))
    return f"[{'^/' * is_negated}{''.join('-'.join(map(re.escape, ends)) for ends in ranges)}]"


@dataclass(frozen=True)
class PathFilter:
    """Which images below `root` a source lists."""

    root: str
    include: str | None
    exclude: str | None

    @classmethod
    def of(cls, options: SourceOptions, root: str) -> Self:
        root = root.rstrip("/")
        return cls(root, pattern_regex(options.include, root), pattern_regex(options.exclude, root))

    def excludes(self, uri: str) -> bool:
        return bool(self.exclude and re.search(self.exclude, self._below(uri)))

    def takes(self, uri: str) -> bool:
        return not self.excludes(uri) and bool(not self.include or re.search(self.include, self._below(uri)))

    def taken(self, rows: pa.Table) -> pa.Table:
        """Return the rows whose `uri` it takes. They all lie below the root."""
        for regex, is_wanted in ((self.include, True), (self.exclude, False)):
            if regex:
                paths = pc.utf8_slice_codeunits(rows["uri"], len(self.root))
                rows = rows.filter(pc.equal(pc.match_substring_regex(paths, regex), is_wanted))
        return rows

    def _below(self, uri: str) -> str:
        return uri[len(self.root) :] if uri.startswith(f"{self.root}/") else uri

"""An account of labels. It does not add up if some of its items should have given labels, and could not."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypedDict

from fuzzydist.errors import AccountError
from fuzzydist.summary import Summary

USED, NOT_READ = "used", "not read"
NAME_THE_ENCODING = "Give the encoding with --encoding, such as cp1252, gbk or cp932"
_EXAMPLES = 5


class AccountLine(TypedDict):
    """The items of one kind that had the same outcome."""

    what: str  # such as "annotation files"
    outcome: str  # "used", or why not, such as "without an image"
    count: int
    examples: list[str]
    remedy: str | None  # only for a fault: an outcome that stops training


def account_line(
    what: str, outcome: str = USED, count: int = 1, examples: Sequence[str] = (), remedy: str | None = None
) -> AccountLine:
    return AccountLine(what=what, outcome=outcome, count=count, examples=list(examples[:_EXAMPLES]), remedy=remedy)


class Account:
    def __init__(self) -> None:
        self._lines: dict[tuple[str, str, str | None], AccountLine] = {}

    def count(self, what: str, outcome: str = USED, count: int = 1) -> None:
        self.extend([account_line(what, outcome, count)])

    def name(self, what: str, outcome: str, items: Collection[str], remedy: str | None = None) -> None:
        """Count some items, and keep the first few as examples. With a `remedy`, they are a fault."""
        self.extend([account_line(what, outcome, len(items), list(items), remedy)])

    def extend(self, lines: Iterable[AccountLine]) -> None:
        for line in lines:
            key = line["what"], line["outcome"], line["remedy"]
            if first := self._lines.get(key):
                first["count"] += line["count"]
                first["examples"] = list(dict.fromkeys(first["examples"] + line["examples"]))[:_EXAMPLES]
            elif line["count"]:
                self._lines[key] = line.copy()

    def lines(self) -> list[AccountLine]:
        return [line.copy() for line in self._lines.values()]


class AccountSummary(Summary):
    """What a job shows if an account stops it before its first step."""

    source: str
    account: list[AccountLine]

    def __str__(self) -> str:
        return f"{self.source}:{account_text(self.account)}"


def account_text(lines: Sequence[AccountLine]) -> str:
    """Return the lines that a summary ends with, each after a line break."""
    parts: dict[str, list[str]] = {}
    for line in lines:
        parts.setdefault(line["what"], []).append(f"{line['count']:,} {line['outcome']}{_examples(line, 3)}")
    text = [f"{what.capitalize()}: {'; '.join(each)}" for what, each in parts.items()]
    text += [f"This does not add up, and cannot train. {fault}" for fault in _faults(lines)]
    return "".join(f"\n  {each}" for each in text)


def files_text(accounts: Mapping[str, Sequence[AccountLine]]) -> str:
    text = "".join(f"\n{file}:{account_text(lines)}" for file, lines in accounts.items())
    return text.replace("\n", "\n  ")


def faults_of(location: str, lines: Iterable[AccountLine]) -> list[str]:
    return [f"The labels of {location} do not add up. {fault}" for fault in _faults(lines)]


def require_no_faults(faults: Sequence[str], summary: Summary | None = None) -> None:
    if faults:
        more = f" That is the first of {len(faults)} faults." if len(faults) > 1 else ""
        error = AccountError(f"Nothing is trained. {faults[0]}{more}")
        error.summary = summary
        raise error


def _faults(lines: Iterable[AccountLine]) -> Iterator[str]:
    for line in lines:
        if line["remedy"]:
            found = f"{line['what'].capitalize()} {line['outcome']}: {line['count']:,}"
            yield f"{found}{_examples(line, 2)}. {line['remedy']}."


def _examples(line: AccountLine, most: int) -> str:
    shown = line["examples"][:most]
    return f" ({', '.join(shown)}{', ...' * (line['count'] > len(shown))})" if shown else ""

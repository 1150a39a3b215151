"""A table's version as a user names it: by its number, or by a date or a time."""

from datetime import UTC, date, datetime, time

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.tables.table import Table

Moment = int | str | date  # a `datetime` is a `date` too


def version_at(table: Table, moment: Moment, time_of_day: time) -> int:
    """Return the version that was the latest then. A date means that `time_of_day`, and times are UTC by default."""
    text = str(moment).strip()
    if text.removeprefix("-").isdecimal():
        return int(text)
    try:
        day, _, clock = text.replace(" ", "T", 1).partition("T")
        start = datetime.combine(date.fromisoformat(day), time.fromisoformat(clock) if clock else time.min)
    except ValueError:
        raise UsageError(
            f"{text!r} is neither a version nor a date. Write it as 41, 2026-03-31 or 2026-03-31T18:00+02:00."
        ) from None
    start = start.replace(tzinfo=start.tzinfo or UTC)
    if start > datetime.now(UTC):
        raise UsageError(f"{text} is in the future. Check it; a time without an offset is UTC.")
    limit = (start if clock else datetime.combine(start, time_of_day, UTC)).timestamp() * 1000
    # deltalake's own search goes by the times of the log's files, which a copy of the table does not keep.
    commits = table.read_log(lambda: list(table.delta.history()))
    if earlier := [commit["version"] for commit in commits if commit["timestamp"] <= limit]:
        return int(max(earlier))
    if len(commits) <= table.version:
        raise FuzzydistError(f"The log of {table.location} no longer reaches back to {text}. Give a later date, or 0.")
    return 0

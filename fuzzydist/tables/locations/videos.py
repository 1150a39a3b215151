"""Whether a table takes up videos. One from before they were read does not, until it is asked to."""

from fuzzydist.storage.location import storage
from fuzzydist.tables.table import EXTRA_FILES

_MARK = f"{EXTRA_FILES}/reads-videos"


def reads_videos(table: str) -> bool:
    store = storage(table)
    return bool(store.stat(f"{table}/{_MARK}")) or next(store.children(f"{table}/_delta_log"), None) is None


def note_videos(table: str, *, are_read: bool) -> None:
    store, mark = storage(table), f"{table}/{_MARK}"
    if are_read != bool(store.stat(mark)):
        store.write(mark, b"") if are_read else store.delete(mark)

"""Time passing for the files of a folder."""

import os
from pathlib import Path


def pass_a_day(folder):
    """It is ten minutes short, so that a grace period of whole days ends as late as it can for a nightly job."""
    for path in Path(folder).rglob("*"):
        os.utime(path, (path.stat().st_mtime - 24 * 3600 + 600,) * 2)

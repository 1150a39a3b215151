"""The examples in the README and the docs."""

import re
import textwrap

from tests.support.deployment import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    found = re.findall(rf"^ *```(?:{language})\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)
    return list(map(textwrap.dedent, found))


def commands(page):
    """Return the lines of `sh` blocks, and the typed lines of `console` blocks, in order."""
    lines = []
    for block in examples(page, "sh|console"):
        lines += re.findall(r"^\$ (.*)", block, re.MULTILINE) or block.splitlines()
    return lines

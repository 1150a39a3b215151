"""What editors and type checkers see."""

import ast
import inspect
import re
import subprocess
import sys

import fuzzydist
from fuzzydist.cli.stub import stub
from tests.support.collections import put
from tests.support.deployment import ROOT

PROGRAM = """
import fuzzydist

done: fuzzydist.TableSummary = fuzzydist.index("photos", "index", workers=2, max_gone="5%")
fuzzydist.run(train="examples", out="out", rename={"a": "b"}, method="fqrc")
fuzzydist.run(trian="x", workers="many")
"""


def verbs(text):
    found = (node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef))
    return [(node.name, ast.unparse(node.args), ast.unparse(node.returns), ast.get_docstring(node)) for node in found]


def test_the_stub_is_current_and_describes_every_keyword():
    stored = verbs((ROOT / "fuzzydist/__init__.pyi").read_text())
    assert stored == verbs(stub()), "run `make generated`"
    for name in (name for name in fuzzydist.__all__ if name.islower()):
        described = {key for each in stored if each[0] == name for key in re.findall(r"^    (\w+): \S", each[3], re.M)}
        assert described == inspect.signature(getattr(fuzzydist, name)).parameters.keys()


def test_mypy_finds_a_misspelt_keyword_and_a_wrong_type(tmp_path):
    flags = ["--follow-imports=silent", "--no-site-packages", "--cache-dir", tmp_path]  # libraries would take long
    command = [sys.executable, "-m", "mypy", *flags, put(tmp_path / "program.py", PROGRAM)]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r"program.py:(\d+): error: .*\[([\w-]+)\]", printed) == [("6", "call-arg"), ("6", "arg-type")], (
        printed
    )

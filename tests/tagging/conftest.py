import pytest

import fuzzydist
from tests.support.collections import CHEAP, collection, picture, put


@pytest.fixture(scope="session")
def job(in_process, tmp_path_factory):
    """A run on `photos`, of which one is broken, and one is red but has been called green."""
    folder = tmp_path_factory.mktemp("tagging").resolve()
    collection(folder / "examples", 8)
    collection(folder / "photos", 2, first=100)
    put(folder / "photos/red/told.png", picture("red", 200))
    put(folder / "photos/red/broken.png", picture("red", 201)[:150])
    labels = put(folder / "labels.csv", "path,label\nphotos/red/told.png,green\n")
    fuzzydist.run(train=folder / "examples", input=folder / "photos", out=folder / "out", labels=labels, **CHEAP)
    return folder

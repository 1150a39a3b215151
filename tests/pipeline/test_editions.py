"""Indexes and models of an earlier edition of a recipe go on working, and are never mixed with a later one's."""

import shlex

import pytest

import fuzzydist
from fuzzydist import FuzzydistError, UsageError
from fuzzydist.store.models import Model
from fuzzydist.store.table import Table
from tests.support.collections import assert_same_rows, collection, counts, rows
from tests.support.commands import command

FLAGS = "--descriptor dinov2 --size 70 --edition 1"


def test_an_earlier_edition_stays_in_use(ray, on_ray, tmp_path):
    examples, photos = collection(tmp_path / "examples", 6), collection(tmp_path / "photos", 1, first=50)
    out, model = tmp_path / "out", tmp_path / "out/model"
    command("index", photos, out / "index", *shlex.split(FLAGS), env=on_ray)
    collection(photos, 1, first=60)
    assert counts(fuzzydist.run(train=examples, input=photos, out=out).index) == (3, 0, 3)
    assert Model.open(model).recipe.edition == 1

    fuzzydist.classify(model, photos, tmp_path / "direct")
    assert_same_rows(rows(tmp_path / "direct"), rows(out / "results"))
    uri, row = rows(out / "results").popitem()
    assert fuzzydist.explain(model, uri).scores == pytest.approx(row["scores"], abs=1e-5)
    assert fuzzydist.search(out / "index", like=uri).matches[0]["score"] == pytest.approx(1, abs=1e-5)
    fuzzydist.report(tmp_path / "direct", tmp_path / "page.html")
    assert FLAGS in (tmp_path / "page.html").read_text()

    fuzzydist.index(photos, later := tmp_path / "later", size=70)
    assert Table(str(later)).recipe.edition == 2
    assert rows(later)[uri]["local"] != rows(out / "index")[uri]["local"]
    with pytest.raises(FuzzydistError, match=rf"needs dinov2 at 70 px \(edition 1\). Make a new index with {FLAGS}"):
        fuzzydist.classify(model, later, tmp_path / "mixed")
    with pytest.raises(FuzzydistError, match=f"anew with {FLAGS}"):
        fuzzydist.train([out / "train-index", later], model)
    with pytest.raises(FuzzydistError, match="cannot take --edition 1"):
        fuzzydist.index(photos, later, edition=1)
    with pytest.raises(UsageError, match="has no edition 3"):
        fuzzydist.index(photos, tmp_path / "new", edition=3)

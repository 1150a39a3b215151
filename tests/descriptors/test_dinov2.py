import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fuzzydist import FuzzydistError, UsageError
from fuzzydist.descriptors import dinov2_graph
from fuzzydist.descriptors.decode import Picture, decode
from fuzzydist.descriptors.dinov2 import Dinov2Extractor, Dinov2Recipe
from fuzzydist.descriptors.dinov2_graph import HEADS, GraphBuilder, build_graph
from fuzzydist.descriptors.dinov2_weights import FILE_NAME, weights_path
from fuzzydist.descriptors.recipe import normalise_rows, position_values
from fuzzydist.descriptors.regions.clusters import clustered_regions
from fuzzydist.descriptors.registry import new_recipe, stored_recipe
from fuzzydist.report.figures.sketches import sketch
from tests.descriptors.make_reference import PATCHES, SIZE, pattern
from tests.support.collections import DATA, needs_data

RECIPE, FIRST_EDITION = new_recipe(), new_recipe(edition=1)
PATTERN = pattern()
REFERENCE = np.array(json.loads(Path(__file__).with_name("reference.json").read_text())["tokens"], np.float32)
ROWS = [0, *(1 + patch for patch in PATCHES)]


@pytest.fixture(scope="module")
def extract():
    return RECIPE.extractor(RECIPE.load_weights())


class FloatGraphBuilder(GraphBuilder):
    """Builds the same network without quantisation, so that it can be compared closely with the reference."""

    def linear(self, x, weight, bias):
        return self.add("Add", self.add("MatMul", x, weight.T), bias)

    def attention(self, x, weight, bias):
        return self.add("Attention", x, weight.T, bias, num_heads=HEADS, domain="com.microsoft")


def test_float_graph_gives_the_values_of_transformers():
    tokens = Dinov2Extractor(RECIPE, build_graph(SIZE, FloatGraphBuilder)).tokens(PATTERN)
    np.testing.assert_allclose(tokens[ROWS], REFERENCE, atol=3e-3)


def test_int8_graph_stays_close_to_transformers(extract):
    cosines = (normalise_rows(extract.tokens(PATTERN)[ROWS]) * normalise_rows(REFERENCE.copy())).sum(axis=1)
    assert cosines.min() > 0.96


def test_the_regions_of_edition_1_are_the_means_of_their_patches():
    extract = FIRST_EDITION.extractor(FIRST_EDITION.load_weights())
    grid = extract.tokens(PATTERN)[1:].reshape(4, 3, 4, 3, -1).mean(axis=(1, 3)).reshape(16, -1)
    result = extract(Picture(Image.fromarray(PATTERN), SIZE, SIZE))
    assert (RECIPE.local_values(result.local.tobytes()) * normalise_rows(grid)).sum(axis=1).min() > 0.999
    assert position_values(result.positions.tobytes())[6].tolist() == [0.5, 0.25, 0.75, 0.5]
    assert result.vector.nbytes + result.local.nbytes + result.positions.nbytes < 10_000


def test_edition_2_has_the_same_vector_and_bytes_but_its_regions_are_clusters(extract):
    picture = Picture(Image.fromarray(PATTERN), SIZE, SIZE)
    first, second = FIRST_EDITION.extractor(FIRST_EDITION.load_weights())(picture), extract(picture)
    assert (first.vector == second.vector).all() and (first.patches == second.patches).all()
    assert (first.local.nbytes, first.positions.nbytes) == (second.local.nbytes, second.positions.nbytes)
    centres, boxes = clustered_regions(extract.tokens(PATTERN)[1:])
    assert np.vecdot(RECIPE.local_values(second.local.tobytes()), centres).min() > 0.999
    assert (position_values(second.columns()["positions"]) == boxes).all()
    blank = np.zeros_like(PATTERN)
    assert (extract.describe([blank, PATTERN, blank])[1].local == second.local).all()


def saved(image, format, **more):
    data = io.BytesIO()
    image.save(data, format, **more)
    return data.getvalue()


def test_the_same_picture_in_another_form_has_nearly_the_same_vector(extract):
    def vector(data):
        return extract(decode(data, SIZE)).vector

    scene = sketch("coast+mountain", 0)
    turned = Image.Exif()
    turned[274] = 6
    forms = {name: saved(scene, name, quality=95) for name in ("JPEG", "WEBP", "AVIF", "HEIF")}
    forms |= {name: saved(scene, name) for name in ("BMP", "TIFF")}
    forms["animation"] = saved(scene, "GIF", save_all=True, append_images=[sketch("city", 0)])
    forms["alpha"] = saved(scene.convert("RGBA"), "PNG")
    forms["cmyk"] = saved(scene.convert("CMYK"), "JPEG", quality=95)
    forms["turned"] = saved(scene.rotate(90), "JPEG", quality=95, exif=turned)
    forms["large"] = saved(scene.resize((2048, 2048), Image.Resampling.BICUBIC), "JPEG", quality=95)
    original = vector(saved(scene, "PNG"))
    assert {name: cosine for name, data in forms.items() if (cosine := vector(data) @ original) < 0.95} == {}
    assert vector(saved(sketch("city", 0), "PNG")) @ original < 0.8


@needs_data
@pytest.mark.parametrize("photo", ["Landscape", "Portrait"])
def test_every_exif_orientation_is_turned_upright(extract, photo):
    pictures = [decode(path.read_bytes(), SIZE) for path in sorted((DATA / "formats/exif").glob(f"{photo}_*"))]
    assert {(picture.width, picture.height) for picture in pictures} == {(pictures[1].width, pictures[1].height)}
    vectors = np.stack([extract(picture).vector for picture in pictures])
    assert (vectors @ vectors[1]).min() > 0.93  # each photo has a different number printed on it


def test_weights_come_from_the_folder_that_the_user_names(tmp_path, monkeypatch):
    real = weights_path()
    monkeypatch.setenv("FUZZYDIST_WEIGHTS", str(tmp_path))
    with pytest.raises(FuzzydistError, match="has no weights"):
        weights_path()
    (tmp_path / FILE_NAME).write_bytes(b"another network")
    with pytest.raises(FuzzydistError, match="damaged, or holds another"):
        weights_path()
    (tmp_path / FILE_NAME).unlink()
    (tmp_path / FILE_NAME).symlink_to(real)
    assert weights_path() == tmp_path / FILE_NAME


def test_the_network_is_built_once_and_again_when_its_copy_is_damaged(tmp_path, monkeypatch):
    load, built, small = Dinov2Recipe.load_weights, [], new_recipe(size=56)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(dinov2_graph, "build_graph", lambda size: built.append(size) or b"graph of %d" % size)
    first = load(small)
    assert load(RECIPE) == load(FIRST_EDITION) != first == load(small)
    assert built == [56, 168]
    for path in tmp_path.glob("fuzzydist/*"):
        path.write_bytes(path.read_bytes()[:-1])
    assert load(small) == load(small) == first
    assert built == [56, 168, 56]
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", __file__)  # nothing can be written there
    assert load(small) == first


def test_recipes_are_checked():
    with pytest.raises(UsageError, match="Use --size 98"):
        new_recipe(size=100)
    assert [stored_recipe(each.to_json(), "here").edition for each in (FIRST_EDITION, RECIPE)] == [1, 2]
    with pytest.raises(UsageError, match="no edition 3; its latest is 2"):
        new_recipe(edition=3)
    with pytest.raises(FuzzydistError, match="here has a recipe that this release does not know"):
        stored_recipe(RECIPE.to_json().replace('"edition": 2', '"edition": 99'), "here")

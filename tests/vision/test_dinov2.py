import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fuzzydist import FuzzydistError, UsageError
from fuzzydist.vision import graph
from fuzzydist.vision.decode import Picture, decode, squeezed
from fuzzydist.vision.descriptors import make_extractor
from fuzzydist.vision.dinov2 import Dinov2
from fuzzydist.vision.graph import build_graph
from fuzzydist.vision.layout import local_values, position_values, unit
from fuzzydist.vision.network import load_network
from fuzzydist.vision.recipe import new_recipe, stored_recipe
from fuzzydist.vision.sketches import sketch
from fuzzydist.vision.weights import FILE_NAME, weights_path
from tests.support.collections import DATA, needs_data
from tests.vision.make_reference import PATCHES, SIZE, pattern

RECIPE = new_recipe()
FIRST = replace(RECIPE, edition=1)
PATTERN = pattern()
REFERENCE = np.array(json.loads(Path(__file__).with_name("reference.json").read_text())["tokens"], np.float32)
ROWS = [0, *(1 + patch for patch in PATCHES)]


@pytest.fixture(scope="module")
def extract():
    return make_extractor(RECIPE, load_network(RECIPE))


@pytest.mark.parametrize(("recipe", "rows"), [(FIRST, ROWS), (RECIPE, [0])])
def test_the_graphs_give_the_values_of_transformers(recipe, rows):
    expected = REFERENCE[: len(rows)].copy()
    exact = Dinov2(recipe, build_graph(recipe, quantised=False)).tokens(PATTERN)[rows]
    np.testing.assert_allclose(exact, expected, atol=3e-3)
    quantised = Dinov2(recipe, build_graph(recipe)).tokens(PATTERN)[rows]
    assert (unit(quantised) * unit(expected)).sum(axis=1).min() > 0.96


@pytest.mark.parametrize(("recipe", "least"), [(FIRST, 0.999), (RECIPE, 0.95)])
def test_regions_are_the_means_of_their_patches(recipe, least):
    scene = Picture(sketch("coast+mountain", 0), SIZE, SIZE)
    patches = Dinov2(FIRST, load_network(FIRST)).tokens(squeezed(scene, SIZE))[1:]
    grid = patches.reshape(4, 3, 4, 3, -1).mean(axis=(1, 3)).reshape(16, -1)
    found = make_extractor(recipe, load_network(recipe))(scene)
    cosines = local_values(recipe, found.local.tobytes()) @ unit(grid).T
    assert cosines.diagonal().min() > least
    assert (cosines.argmax(axis=1) == np.arange(16)).mean() > 0.75  # two stretches of sea are much alike
    assert position_values(found.positions.tobytes())[6].tolist() == [0.5, 0.25, 0.75, 0.5]
    assert found.vector.nbytes + found.local.nbytes + found.positions.nbytes < 10_000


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
    assert (vectors @ vectors[1]).min() > 0.93  # each photo has its own number printed on it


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
    load, built = load_network.__wrapped__, []
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(graph, "build_graph", lambda recipe: built.append(recipe) or recipe.to_json().encode())
    first = load(FIRST)
    assert load(RECIPE) == load(RECIPE) != first == load(FIRST)
    assert built == [FIRST, RECIPE]
    for path in tmp_path.glob("fuzzydist/*"):
        path.write_bytes(path.read_bytes()[:-1])
    assert load(FIRST) == load(FIRST) == first
    assert built == [FIRST, RECIPE, FIRST]
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", __file__)  # nothing can be written there
    assert load(FIRST) == first


def test_recipes_are_checked():
    with pytest.raises(UsageError, match="Use --size 98"):
        new_recipe(size=100)
    assert [stored_recipe(recipe.to_json(), "here") for recipe in (FIRST, RECIPE)] == [FIRST, RECIPE]
    with pytest.raises(FuzzydistError, match="here has a recipe that this release does not know"):
        stored_recipe(replace(RECIPE, edition=3).to_json(), "here")

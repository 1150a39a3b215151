"""The page of `inspect`, in a browser."""

import shutil

import fuzzydist
from tests.support.collections import CHEAP
from tests.support.review import MARKUP, ODD_FILE


def test_the_page_shows_each_issue_with_its_pictures_and_names_stay_text(reviewed, page, tmp_path):
    examples = shutil.copytree(reviewed / "train", tmp_path / "train")
    shutil.copy(examples / "red/0.png", examples / MARKUP / ODD_FILE)
    fuzzydist.index(examples, tmp_path / "index", **CHEAP)
    found = fuzzydist.inspect(tmp_path / "index", out=tmp_path / "issues.html")
    page.goto((tmp_path / "issues.html").as_uri())
    assert page.locator(".images > div").count() == len(found.rows)
    assert [each.get_attribute("title") for each in page.locator("#duplicate figure").all()] == [
        f"{examples}/{MARKUP}/{ODD_FILE}",
        f"{examples}/red/0.png",
    ]
    assert page.locator("#wrong_label figure", has_text="stray.png").inner_text().startswith("green → red")
    odd = page.locator("#wrong_label figure", has_text=ODD_FILE)
    assert odd.inner_text().startswith(f"{MARKUP} → red")
    odd.scroll_into_view_if_needed()
    assert odd.locator("img").evaluate("async (image) => (await image.decode(), image.naturalWidth)") > 0

    fuzzydist.inspect(tmp_path / "index", out=tmp_path / "issues.html", images=3)
    page.reload()
    assert page.locator("section").count() == page.locator(".images > div").count() == 3

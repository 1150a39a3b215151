"""The page of `diff`, in a browser."""

import shutil

import fuzzydist
from tests.support.collections import rows
from tests.support.review import MARKUP, ODD_FILE


def test_the_page_shows_each_changed_image_with_both_its_tags_and_names_stay_text(reviewed, out, page, tmp_path):
    before, examples = rows(out / "results"), shutil.copytree(reviewed / "train", tmp_path / "train")
    for old, new in (("red", "aside"), (MARKUP, "red"), ("aside", MARKUP)):
        (examples / old).rename(examples / new)
    fuzzydist.run(train=examples, input=reviewed / "input", out=out, retire=reviewed / "train", accept=True)
    after = rows(out / "results")
    lost = {uri for uri, row in before.items() if "red" in (row["labels"] or ()) and "red" not in after[uri]["labels"]}

    found = fuzzydist.diff(out, out=tmp_path / "diff.html")
    page.goto((tmp_path / "diff.html").as_uri())
    gallery = page.locator("section", has=page.get_by_role("heading", name=f"red lost {len(lost)}", exact=True))
    assert {each.get_attribute("title") for each in gallery.locator("figure").all()} == lost
    odd = gallery.locator("figure", has_text=ODD_FILE)
    assert odd.locator("figcaption").inner_text().startswith(f"red → {MARKUP}")
    odd.scroll_into_view_if_needed()
    assert odd.locator("img").evaluate("async (image) => (await image.decode(), image.naturalWidth)") > 0
    assert page.get_by_role("row").filter(has_text=MARKUP).locator("td").last.inner_text() == str(
        found.classes[MARKUP]["lost"]
    )

    fuzzydist.diff(out, out=tmp_path / "diff.html", images=6)
    page.reload()
    assert page.locator("figure").count() == 6
    assert "shown" in page.locator("h2").first.inner_text()

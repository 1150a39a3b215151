"""What the page shows: counts that equal the table's, notices of what is cut short, reasons, and its layout."""

import itertools
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import fuzzydist
from fuzzydist.report.page import contents, failures
from tests.support.collections import CHEAP, collection, picture, put, rows
from tests.support.results import results_of, scored_rows
from tests.support.review import (
    MARKUP,
    ODD_FILE,
    download,
    enter_name,
    first_tile,
    labels_in,
    open_tab,
    press_on,
    retrain,
    run_lines,
    show,
    type_label,
    visit,
)

LONG = "a very long name that goes on and on for the class of "
CLASSES = sorted(["unknown", f"{LONG}cats", f"{LONG}dogs", *"abcdefg"])


@pytest.fixture
def drawn(tmp_path):
    """Results of 120 images with overlapping tags and truths, and of 30 files that failed. There is no model."""
    random = np.random.default_rng(0)
    scores = random.random((120, len(CLASSES))) ** 6
    scores[0], scores[1] = 0, [0.9249 if name == "a" else 0 for name in CLASSES]
    truths = [[name for name, score in zip(CLASSES, row, strict=True) if score > random.random()] for row in scores]
    keys = {
        "uri": [f"{tmp_path}/{number:03}.png" for number in range(150)],
        "source_labels": [truth or ["g"] for truth in truths] + [[]] * 30,
        "error": [None] * 120 + ["not an image"] * 30,
        "error_kind": [None] * 120 + ["decode"] * 30,
    }
    results_of(tmp_path, scored_rows(keys, CLASSES, scores, scores > 0.01))
    return [row for row in rows(tmp_path / "results").values() if not row["error"]]


def titles(locator):
    return sorted(locator.evaluate_all("(tiles) => tiles.map((tile) => tile.title)"))


def test_every_count_equals_its_column_and_galleries_hold_only_tagged_images(drawn, tmp_path, page):
    show(page, tmp_path)
    page.get_by_role("button", name="List them all").click()
    expect(page.locator(".classes th")).to_contain_text(["Tagged", "Best tag"])
    for name in CLASSES:
        tagged = sorted(row["uri"] for row in drawn if name in row["labels"])
        labelled = sum(row["label"] == name for row in drawn)
        link = page.locator(".classes").get_by_role("button", name=name, exact=True)
        assert link.locator("xpath=ancestor::tr/td").all_inner_texts()[2:4] == [str(len(tagged)), str(labelled)]
        link.click()
        assert titles(page.locator(".tile")) == tagged
    unknown = sum(row["label"] is None for row in drawn)
    expect(page.locator("#totals div")).to_contain_text(["scored120", f"with no tag{unknown}", "failed30"])


def test_a_label_that_is_no_tag_is_in_no_gallery(tmp_path, page):
    """A model of format 1 gives such labels."""
    keys, scores = {"uri": ["/weak.png", "/strong.png"]}, np.array([[0.1, 0], [0.9, 0]])
    records = scored_rows(keys, ["a", "b"], scores, scores > 0).to_pylist()
    results_of(tmp_path, [record | {"label": "a"} for record in records])
    show(page, tmp_path)
    assert page.locator(".classes tbody tr").first.locator("td").all_inner_texts()[2:4] == ["1", "2"]
    assert titles(page.locator(".tile")) == ["/strong.png"]


def test_accuracy_ignores_the_filters_and_opens_wrong_tags_and_misses(drawn, tmp_path, page):
    show(page, tmp_path)
    page.get_by_label("Filter by class").select_option(label="a")
    page.get_by_label("Filter by path").fill("00")
    open_tab(page, "Accuracy")
    for title, is_tagged in (("Wrong tags of b", True), ("Missed images of g", False)):
        name = title[-1]
        expected = [r["uri"] for r in drawn if (name in r["labels"]) == is_tagged != (name in r["source_labels"])]
        page.get_by_role("button", name=f"{title}: {len(expected)}", exact=True).click()
        assert titles(page.locator("#cell .tile")) == sorted(expected) != []
    hits = sorted(row["uri"] for row in drawn if row["label"] == "c" and "c" in row["source_labels"])
    page.get_by_role("button", name=f"c, labelled c: {len(hits)}", exact=True).click()
    assert titles(page.locator("#cell .tile")) == hits


def test_long_names_and_a_class_named_unknown_stay_distinct(drawn, tmp_path, page):
    show(page, tmp_path, "accuracy")
    expect(page.locator(".matrix th").last).to_have_text("(no label)")
    expect(page.get_by_role("button", name="unknown, labelled unknown")).to_be_visible()
    expect(page.get_by_role("button", name="g, labelled (no label)")).to_be_visible()
    open_tab(page, "Tagged")
    page.get_by_label("Filter by class").select_option(label=f"{LONG}dogs")
    page.locator(".open").first.click()
    is_cut = "(each) => each.scrollWidth > each.clientWidth + 1 || each.getBoundingClientRect().right > innerWidth"
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 700})
        named = page.locator(":is(main, dialog) :not(option)").filter(has_text=LONG).filter(visible=True)
        assert named.count() > 10
        assert named.evaluate_all(f"(all) => all.filter({is_cut}).map((each) => each.className)") == []


def test_whatever_is_cut_short_says_how_to_get_the_rest(drawn, tmp_path, page, monkeypatch):
    monkeypatch.setattr(failures, "MOST_LISTED", 25)
    monkeypatch.setattr(contents, "MOST_OVERLAPS", 2)
    show(page, tmp_path, images=20)
    expect(page.locator("main")).to_contain_text("This page holds 20 of the table's 120 images")
    expect(page.locator("main h2").first).to_contain_text(re.compile(r"\d+ images, \d+ on this page"))
    open_tab(page, "Overlaps")
    for name in CLASSES:
        pairs = {pair for row in drawn for pair in itertools.combinations(sorted(row["labels"]), 2) if name in pair}
        page.get_by_label("Filter by class").select_option(label=name)
        expect(page.locator("main")).to_contain_text(f"of {len(pairs)} pairs, the most frequent")
        expect(page.locator("main h2").first).to_contain_text(name)
    run_lines(page.locator(".notice code", has_text="export").first.inner_text(), tmp_path)
    assert (tmp_path / "images.csv").read_text().count(".png") == sum(name in row["labels"] for row in drawn)

    page.get_by_role("button", name="Clear the filter").click()
    page.get_by_label("Filter by path").fill("143.png")
    page.locator(".empty").get_by_role("link", name="Failures").click()
    expect(page.locator(".failures td").first).to_contain_text("143.png")
    page.get_by_label("Filter by path").fill("149.png")
    expect(page.locator(".failures")).to_contain_text("lists the first 25, and the filter searches only those")
    run_lines(page.locator(".failures code").inner_text(), tmp_path)
    assert "149.png,decode" in (tmp_path / "errors.csv").read_text().replace('"', "")


def test_the_nearest_class_is_the_one_with_the_highest_score(tmp_path, page):
    scores, possible = np.array([[0.1, 0.05, 0.04, 0.03, 0.5], [0] * 5]), np.array([[True] * 4 + [False], [False] * 5])
    results_of(tmp_path, scored_rows({"uri": ["/near.png", "/far.png"]}, list("abcde"), scores, possible))
    show(page, tmp_path, "groups")
    for name, ending in (("near", " The nearest, e, is ruled out."), ("far", "")):
        first_tile(page, name).locator(".open").click()
        expect(page.locator(".sentence")).to_have_text(f"No class fits this image.{ending}")
        page.keyboard.press("Escape")


def test_a_score_is_rounded_once(drawn, tmp_path, page):
    show(page, tmp_path)
    expect(first_tile(page, "001.png").locator("p")).to_have_text("a0.92")


def test_unreadable_examples_and_passed_over_files_are_shown(out, page):
    show(page, out, "failures")
    expect(page.locator("main h2")).to_contain_text(["1 file", "1 training example", "Passed over"])
    expect(page.locator("main td:first-child")).to_contain_text(["broken.png", "torn.png", ".mts"])
    expect(page.locator("main")).to_contain_text("Repack these videos")


def test_an_image_opens_with_its_result_in_words_and_the_sums_below(reviewed, out, page):
    show(page, out)
    first_tile(page, "red/100").locator(".open").click()
    expect(page.locator(".result dd")).to_have_text(["red", "red", "red"])
    expect(page.locator(".sentence")).to_have_text(re.compile(r"^Tagged red, mainly because [a-z ]+\.$"))
    expect(page.locator(".similar img")).to_have_count(3)
    expect(page.locator(".similar figure").first).to_have_attribute("title", re.compile("/train/(red/|green/stray)"))
    assert page.locator(".parts").bounding_box()["y"] > page.locator(".similar").bounding_box()["y"]
    expect(page.locator(".parts tr", has_text="typicality")).to_contain_text("nearest examples")
    why = fuzzydist.explain(out / "model", reviewed / "input/red/100.png")
    expect(page.locator(".score > span:nth-child(3)")).to_have_text([f"{each['score']:.2f}" for each in why.classes])
    page.keyboard.press("Escape")
    open_tab(page, "Doubtful")
    first_tile(page, "grey/0").locator(".open").click()
    expect(page.locator(".sentence")).to_contain_text(re.compile("No class (fits|is a tag)"))


def test_every_class_that_is_ruled_out_has_the_reason_that_explain_gives(in_process, tmp_path, page):
    random = np.random.default_rng(0)
    vectors = (random.normal(size=(7, 1, 12)) + random.normal(0, 0.3, (7, 25, 12))).reshape(-1, 12)
    lines = [f"class {number // 25},{','.join(map(str, vector))}\n" for number, vector in enumerate(vectors)]
    source = put(tmp_path / "vectors.csv", "".join([f"label,{','.join(f'x{n}' for n in range(12))}\n", *lines]))
    fuzzydist.run(train=source, input=source, out=tmp_path / "out", descriptor="vectors")
    show(page, tmp_path / "out")
    why = fuzzydist.explain(tmp_path / "out/model", page.locator(".tile").first.get_attribute("title"))
    page.locator(".open").first.click()
    page.get_by_text("4 other classes").click()
    reasons = page.locator("dialog li").all_inner_texts()
    for row in page.locator(".score.out").all():
        row.click()
        reasons.append(page.locator(".reasons > p").first.inner_text())
    assert len(why.ruled_out) > 3
    assert set(why.ruled_out.values()) == {reason for reason in reasons if "ruled out" in reason}


def test_near_copies_fold_into_a_tile_that_labels_them_all_or_unfolds(out, page, tmp_path):
    photos = collection(tmp_path.resolve() / "photos", 4, first=200)
    for number in range(2):
        put(f"{photos}/red/200-{number}.png", picture("red", 200) + bytes(number + 1))
    fuzzydist.classify(out / "model", photos, out / "copies")
    show(page, out, table="copies")
    expect(page.locator("main h2", has_text=re.compile("^red"))).to_contain_text("6 images, in 4 tiles")
    type_label(page, "red/200", "green")
    page.get_by_role("button", name="Show the 3 near copies").click()
    page.locator(".tile[title$='200-1.png'] .open").press("n")
    expected = {"200.png": {"green"}, "200-0.png": {"green"}, "200-1.png": set()}
    assert labels_in(download(page, out)) == {f"{photos}/red/{name}": labels for name, labels in expected.items()}
    expect(page.locator(".tile")).to_have_count(2)


def test_the_focus_stays_where_the_keys_can_go_on(out, page):
    show(page, out)
    type_label(page, "red/100", "green")
    expect(page.locator(".tile[title$='red/100.png'] .open")).to_be_focused()
    page.get_by_label("Filter by path").fill("")
    page.locator(".open").first.press("l")
    page.keyboard.type("new\n\n")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("n")
    page.keyboard.press("Escape")
    expect(page.locator(".badge").nth(1)).to_have_text("Your label: (none of these)")
    expect(page.locator(".open").nth(1)).to_be_focused()
    show(page, out, table="index")
    fields = page.locator("main").get_by_label("Class")
    fields.first.press_sequentially("first\n\n")
    expect(fields.nth(1)).to_be_focused()


def test_back_closes_the_dialog_and_then_leaves_the_tab(out, page):
    show(page, out)
    open_tab(page, "Doubtful")
    page.locator(".open").first.click()
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("nav [aria-current]")).to_have_text("Doubtful")
    for _ in range(2):
        page.locator(".open").first.click()
        page.keyboard.press("Escape")
    page.go_back()
    expect(page.locator("nav [aria-current]")).to_have_text("Tagged")


def test_on_a_phone_every_tab_fits_and_the_bars_leave_most_of_the_screen(out, new_page):
    page = new_page(viewport={"width": 360, "height": 640}, has_touch=True)
    show(page, out)
    page.get_by_role("checkbox", name="Tick").last.check()
    assert page.locator(".top").bounding_box()["y"] < -100
    assert page.locator("#selection").bounding_box()["height"] < 640 / 6
    page.locator("#selection").get_by_role("button", name="None of these").click()
    for tab in page.locator("nav a").all():
        tab.click()
        expect(tab).to_have_attribute("aria-current", "page")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_markup_stays_text(out, page):
    show(page, out)
    page.get_by_label("Filter by class").select_option(label=MARKUP)
    expect(page.locator("main h2")).to_contain_text([MARKUP])
    page.get_by_label("Filter by class").select_option(label="All classes")
    first_tile(page, "<script>").locator(".open").click()
    expect(page.locator("dialog h2")).to_have_text(ODD_FILE)


def test_the_page_is_made_without_model_index_and_images(reviewed, out, page):
    shutil.rmtree(out / "model")
    shutil.rmtree(out / "index")
    (reviewed / "input").rename(reviewed / "away")
    try:
        show(page, out)
    finally:
        (reviewed / "away").rename(reviewed / "input")
    expect(page.locator("#notes")).to_contain_text("There are no explanations")
    expect(page.locator("#notes")).to_contain_text("45 of the images could not be read")
    page.locator(".open").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("There is no explanation for")
    page.keyboard.press("n")
    data = show(page, out, "corrections", model=reviewed / "out/model", index=reviewed / "out/index")
    assert data["notes"] == []
    expect(page.locator(".tile img")).to_have_count(1)


def test_naming_groups_of_an_index_gives_a_first_model(in_process, tmp_path, page):
    out = tmp_path.resolve() / "out"
    job = {"input": collection(tmp_path.resolve() / "photos", 12, ["red", "green", "grey"]), "out": out, **CHEAP}
    fuzzydist.run(**job)
    show(page, out, table="index")
    expect(page.locator("nav a")).to_contain_text(["Groups", "Failures", "Your labels"])
    for group in page.locator("main section").all():
        [colour] = {title.split("/")[-2] for title in titles(group.locator(".tile"))}
        if colour == "grey":
            group.get_by_role("button", name="None of these").click()
        else:
            enter_name(group.get_by_label("Class"), f"so {colour}")
    retrain(page, out)
    found = {(uri.split("/")[-2], row["label"]) for uri, row in rows(out / "results").items()}
    assert found == {("red", "so red"), ("green", "so green"), ("grey", None)}

    visit(page, out / "results.html")
    type_label(page, "red/0.png", "so green")
    press_on(page, "red/1.png", "w")
    file = download(page, out)
    run_lines(page.locator("#commands").inner_text(), out)
    assert list(fuzzydist.run(labels=file, **job).train.classes) == ["so green", "so red"]
    assert rows(out / "results")[f"{job['input']}/red/0.png"]["label"] == "so green"
    visit(page, out / "report.html")  # the index's page knows of the later correction
    expect(first_tile(page, "red/0.png").locator(".badge")).to_have_text("Your label: so green")
    data = show(page, out, table="index")
    assert f"start another, {out}/model-2" in data["notes"][0]

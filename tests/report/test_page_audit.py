"""The audit as a page."""

import shutil

import pytest
from playwright.sync_api import expect

import fuzzydist
from fuzzydist.audits.answers import answered, read_answers
from fuzzydist.report.page import audit_page
from tests.support.collections import collection
from tests.support.review import MARKUP, download, page_data, retrain, run_lines, show, visit


def asked(data):
    return [(each["name"], data["images"][place]["uri"]) for each in data["classes"] for place in each["images"]]


def test_the_page_asks_what_the_sheet_asks_and_keeps_the_answers(out, page):
    for name in ("audit.html", "audit.csv"):
        fuzzydist.audit(out / "results", out / name, per_class=10)
    data = page_data(out / "audit.html")
    questions = asked(data)
    assert questions == [
        (name, uri) for name, of_class in read_answers(str(out / "audit.csv")).items() for uri in of_class
    ]
    assert {key for image in data["images"] for key in image} == {"id", "uri", "picture"}
    assert {key for each in data["classes"] for key in each} == {"name", "draw", "images"}

    visit(page, out / "audit.html")
    expect(page.locator("#asked")).to_have_text(f"Does this image show {MARKUP}?")
    expect(page.locator("img")).to_have_count(1)
    for key in ("ArrowRight", "y", "y", "ArrowLeft", "n"):  # an open question cannot be skipped
        page.keyboard.press(key)
    for _ in range(3):  # a key that is held down answers once
        page.keyboard.down("y")
    page.keyboard.up("y")
    page.reload()
    expect(page.locator("#progress")).to_contain_text("Image 4 of 10 for this class; 3 of 30 answered")
    first = download(page, out)
    expected = {MARKUP: {uri: answer for (_, uri), answer in zip(questions, (True, False, True), strict=False)}}
    assert answered(read_answers(str(first))) == expected

    page.keyboard.press("ArrowLeft")
    expect(page.locator("#asked")).to_be_in_viewport()

    fuzzydist.audit(out / "results", out / "audit.html", per_class=20)
    page.reload()
    page.get_by_label("Class").press_sequentially("green")
    expect(page.locator("#asked")).to_contain_text("green")
    expect(page.locator("#progress")).to_contain_text("3 of 60 answered")
    page.get_by_role("button", name="No").click()
    second = download(page, out)
    assert second != first
    assert answered(read_answers(str(second)))[MARKUP] == expected[MARKUP]


def test_only_an_image_that_has_been_seen_is_answered_and_a_new_class_is_announced(out, new_page):
    fuzzydist.audit(out / "results", out / "audit.html", per_class=10)
    visit(page := new_page(viewport={"width": 800, "height": 420}), out / "audit.html")
    page.get_by_role("button", name="Yes").dblclick()
    for key in ("Enter", "Space"):
        for _ in range(3):
            page.keyboard.down(key)
        page.keyboard.up(key)
    expect(page.locator("#progress")).to_contain_text("3 of 30 answered")
    download(page, out)
    page.evaluate("scrollTo(0, 10000)")
    page.keyboard.press("n")
    expect(page.locator("#progress")).to_contain_text("3 of 30 answered")
    expect(page.locator("#asked")).to_be_in_viewport()
    for _ in range(7):
        expect(page.locator("#changed")).to_be_empty()
        page.keyboard.press("n")
    expect(page.locator("#changed")).to_have_text("Now the class is green.")


def test_the_page_of_questions_asks_what_the_sheet_asks_and_its_answers_are_learnt(out, page):
    for name in ("ask.html", "ask.csv"):
        fuzzydist.ask(out / "results", out / name, per_class=2)
    questions = asked(page_data(out / "ask.html"))
    assert questions == [(name, uri) for name, rows in read_answers(str(out / "ask.csv")).items() for uri in rows]
    visit(page, out / "ask.html")
    for key in ("ArrowRight", "ArrowRight", "n", "y"):  # these may be skipped
        page.keyboard.press(key)
    retrain(page, out)
    learnt = {(row["class"], row["path"]): row["correct"] for row in fuzzydist.labels(out).labels}
    assert learnt == {questions[2]: "no", questions[3]: "yes"}


def test_the_answers_give_a_precision_that_the_report_then_shows(out, page, tmp_path):
    photos = collection(tmp_path.resolve() / "photos", 100, ["red"], first=1000)
    collection(photos, 5, ["green", "grey"], first=1000)
    fuzzydist.classify(out / "model", photos, out / "many")
    fuzzydist.audit(out / "many", out / "audit.html", per_class=70)
    visit(page, out / "audit.html")
    page.get_by_label("Class").select_option(label="red (0 of 70)")
    for name, uri in asked(page_data(out / "audit.html")):
        if name == "red":
            page.keyboard.press("y" if "/red/" in uri else "n")
    download(page, out)
    assert "70 answers" in run_lines(page.locator("#evaluate").inner_text(), out)
    page_commands = page.locator("#commands").inner_text()
    assert "0 classes trained" in run_lines(page_commands, out)
    threshold = fuzzydist.status(out / "model").classes["red"]["threshold"]
    show(page, out, table="many")
    cells = [row.locator("td").all_inner_texts() for row in page.locator(".classes tbody tr").all()]
    figures = {name: (float(shown), precision) for name, *_, shown, precision in cells}
    assert figures["red"] == (pytest.approx(threshold, rel=1e-3), "at least 90.0%")
    assert figures["green"] == (0.25, "–")
    expect(page.locator("main")).to_contain_text(
        f"The audit of red: {fuzzydist.status(out / 'model').classes['red']['audit']}"
    )
    run_lines(page_commands.replace("0.9 ", "0.999 "), out)
    assert "does not show a precision of 0.999" in show(page, out, table="many")["classes"][-1]["audit"]


def test_a_page_that_cannot_be_made_is_refused(out, tmp_path, monkeypatch):
    fuzzydist.classify(out / "model", photos := collection(tmp_path / "photos", 2), out / "few")
    shutil.rmtree(photos)
    with pytest.raises(fuzzydist.FuzzydistError, match="6 of the images could not be read"):
        fuzzydist.audit(out / "few", out / "audit.html")
    monkeypatch.setattr(audit_page, "MOST_IMAGES", 20)
    with pytest.raises(fuzzydist.FuzzydistError, match="has 45 images, and a page holds 20"):
        fuzzydist.audit(out / "results", out / "audit.html")
    assert not (out / "audit.html").exists()
    assert not (out / "model/audits").exists()

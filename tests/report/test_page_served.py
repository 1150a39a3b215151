"""The served page, in a browser and against the real server."""

import io
from contextlib import ExitStack

import pytest
from PIL import Image
from playwright.sync_api import expect

import fuzzydist
from fuzzydist.tables.table import Table
from tests.support.collections import CHEAP, collection, picture, put, rows
from tests.support.review import MARKUP, enter_name, first_tile, name_groups, open_tab, press_on, type_label
from tests.support.served import review_server

PATIENT = {"timeout": 60_000}


@pytest.fixture
def serve(new_page):
    """Each call starts a server, and returns its page. `serve.stop` ends them all."""

    def start(out, tab=""):
        server = servers.enter_context(review_server(out))
        page = new_page(server)
        page.goto(f"{server.address}#{tab}")
        return page

    with ExitStack() as servers:
        start.stop = servers.close
        yield start


def in_question(page):
    """Wait until a question's image is shown, and return its digest."""
    image = page.locator("#picture img")
    expect(image).to_have_js_property("complete", True, **PATIENT)
    return image.get_attribute("src").partition("?")[0].rpartition("/")[2]


def answer(page, out, colour, most):
    """Answer until `most` are given, or a check ends."""
    uris = {row["digest"]: uri for uri, row in rows(f"{out}/index").items()}
    for _ in range(most):
        expect(page.locator("#picture, #outcome").first).to_be_visible(**PATIENT)
        if not page.locator("#picture").count():
            return
        key = in_question(page)
        page.keyboard.press("y" if f"/{colour}/" in uris[key] else "n")
        expect(page.locator(f"#picture img[src*='{key}']")).to_have_count(0)
        expect(page.locator("#saved")).to_have_text("Saved")


def apply(page):
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".classes")).to_be_visible(**PATIENT)


def logged(out):
    return sorted(
        (row["path"].split("/")[-2], row["label"] or row["correct"] or "") for row in fuzzydist.labels(out).labels
    )


def test_from_an_index_to_a_promise_with_no_terminal_and_no_file(in_process, place, serve):
    photos = collection(collection(f"{place}/photos", 15, ["green", "blue"]), 60, ["red"])
    job = {"input": photos, "out": f"{place}/out", **CHEAP}
    fuzzydist.run(**job)
    page = serve(job["out"])
    page.get_by_role("link", name="Groups").last.click()
    expect(page.locator(".tile").first).to_be_visible(**PATIENT)
    first_tile(page, "red/1.png").locator(".open").click()
    page.get_by_role("button", name="More like this").click()
    enter_name(page.locator("main").get_by_label("Class", exact=True), MARKUP)
    expect(page.locator("#asked")).to_have_text(f"Does this image show {MARKUP}?", **PATIENT)
    answer(page, job["out"], "red", 20)
    expect(page.locator("#rounds tbody tr")).to_have_count(2, **PATIENT)
    apply(page)
    tagged = {uri for uri, row in rows(f"{job['out']}/results").items() if row["labels"]}
    assert {uri.split("/")[-2] for uri in tagged} == {"red"}
    expect(page.locator(".classes tbody td")).to_contain_text([MARKUP, str(len(tagged))])

    open_tab(page, "Check")
    page.get_by_label("Precision").select_option("0.8")
    page.get_by_role("button", name="Start the check").click()
    answer(page, job["out"], "red", 60)
    expect(page.locator("#outcome")).to_contain_text(f"At least 80.0% of the tags of {MARKUP} are right")
    expect(page.locator("#outcome")).to_contain_text("The promise costs no tag")
    apply(page)
    expect(page.locator(".classes")).to_contain_text("at least 80.0%")
    night = fuzzydist.run(**job)
    assert (night.train.examples, night.train.trained, night.classify.processed) == (21, [], 0)


def test_an_answer_is_in_the_log_when_the_page_goes_on_and_not_before(out, serve):
    page = serve(out)
    page.get_by_label("Class", exact=True).select_option("red")
    expect(page.locator("#asked")).to_contain_text("red")
    answer(page, out, "red", 2)
    in_question(page)
    page.get_by_role("button", name="No", exact=True).dblclick(delay=150)
    expect(page.locator("#progress")).to_contain_text("Image 4 of 10")
    assert len(logged(out)) == 3
    page.reload()
    other = page.context.new_page()
    other.goto(page.url)
    answer(other, out, "red", 1)
    assert len(logged(out)) == 4
    key = in_question(page)
    serve.stop()
    page.keyboard.press("y")
    expect(page.locator("#saved")).to_have_text("Not saved")
    expect(page.locator("#problem")).to_contain_text("The server does not answer")
    assert in_question(page) == key


def test_the_galleries_write_to_the_log_and_say_so_only_then(out, serve):
    page = serve(out, "groups")
    expect(page.locator(".tile").first).to_be_visible(**PATIENT)
    for name in ("gery", "grey"):
        name_groups(page, "/grey/", name)
        expect(page.locator("#status")).to_contain_text(f"labelled {name}")
    assert logged(out) == [("grey", "grey")] * 8
    open_tab(page, "Tagged")
    type_label(page, "red/100", "green")
    page.get_by_role("button", name="Take back").click()
    page.route("**/api/label*", lambda route: route.abort())
    press_on(page, "red/101", "n")
    expect(page.locator("#problem")).to_contain_text("are not saved")
    expect(page.locator("#status")).to_be_empty()
    page.unroute("**/api/label*")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#problem")).to_be_empty()
    assert logged(out) == [*[("grey", "grey")] * 8, ("red", "")]
    page.reload()
    expect(first_tile(page, "red/101").locator(".badge")).to_have_text("Your label: (none of these)")
    open_tab(page, "Doubtful")
    first_tile(page, "/grey/")
    page.get_by_role("button", name="More like these").first.click()
    expect(page.locator("#asked")).to_contain_text("grey", **PATIENT)


def test_the_detail_shows_the_real_image_with_zoom_and_a_replaced_one_is_skipped(in_process, tmp_path, serve):
    photos = collection(tmp_path.resolve() / "photos", 3, first=20)
    Image.open(io.BytesIO(picture("red", 9))).resize((1800, 600)).save(f"{photos}/red/wide.png")
    fuzzydist.run(train=collection(tmp_path / "train"), input=photos, out=tmp_path / "out", **CHEAP)
    page = serve(tmp_path / "out", "tagged")
    expect(page.locator(".tile").first).to_be_visible(**PATIENT)
    expect(first_tile(page, "wide").locator("img")).to_have_css("object-fit", "contain")
    first_tile(page, "wide").locator(".open").click()
    expect(image := page.locator(".photo img")).to_have_js_property("naturalWidth", 1024)
    width = image.bounding_box()["width"]
    page.locator(".stage").click()
    expect(image).to_have_js_property("naturalWidth", 1800)
    assert image.bounding_box()["width"] == pytest.approx(3 * width, rel=0.02)

    for uri in Table.open(f"{tmp_path}/out/index").to_arrow()["uri"].to_pylist():
        put(uri, picture("grey", 0))
    expect(serve(tmp_path / "out").locator("main")).to_contain_text("cannot be read, or have changed", **PATIENT)


def test_a_renamed_class_has_one_name_and_keeps_its_key(out, serve):
    page = serve(out)
    page.get_by_label("Class", exact=True).select_option("green")
    expect(page.locator("#asked")).to_contain_text("green")
    page.get_by_text("Rename this class").click()
    page.get_by_label("New name").press_sequentially("verdant\n")
    expect(page.locator("#asked")).to_contain_text("verdant", **PATIENT)
    expect(page.get_by_label("Class", exact=True).locator("option")).to_have_text([MARKUP, "verdant", "red"])
    assert page.evaluate("keyedClasses().slice(0, 4)") == [MARKUP, "verdant", "red", None]


def test_another_site_cannot_use_or_frame_the_server(out, serve):
    page = serve(out)
    key, address = in_question(page), page.url.partition("#")[0]
    assert page.goto(address.partition("?")[0]).status == 403
    foreign = page.context.browser.new_context().new_page()
    foreign.goto(address.replace("127.0.0.1", "localhost").partition("?")[0])  # another origin, on this machine
    script = "([url, body]) => fetch(url, { method: 'POST', body, mode: 'no-cors' }).catch(() => null)"
    foreign.evaluate(
        script, [address.replace("/?", "/api/answer?"), f'{{"name": "red", "id": "{key}", "shows": true}}']
    )
    assert logged(out) == []
    foreign.evaluate(
        "url => document.body.append(Object.assign(document.createElement('iframe'), { src: url }))", address
    )
    foreign.wait_for_load_state("networkidle")
    expect(foreign.frame_locator("iframe").locator("#apply")).to_have_count(0)
    foreign.context.close()

"""The keys and fields of the report's page record what the user sees and means."""

from playwright.sync_api import expect

from tests.support.collections import put
from tests.support.review import (
    MARKUP,
    download,
    first_tile,
    labels_in,
    name_groups,
    open_tab,
    press_on,
    retrain,
    run_lines,
    show,
    type_label,
)


def set_card(page, part, **fields):
    script = """([part, fields]) => {
        const card = allCards.find(({ uri }) => uri.includes(part));
        Object.assign(card, fields, { unsure: new Map(fields.unsure) });
    }"""
    page.evaluate(script, [part, fields])


def given(page, out):
    return {"/".join(path.split("/")[-2:]): labels for path, labels in labels_in(download(page, out)).items()}


def test_the_mode_is_visible_and_only_the_user_changes_it(reviewed, out, page):
    lines = "".join(f"{reviewed}/input/red/10{n}.png,{name}\n" for n in range(5) for name in ("red", "green"))
    put(out / "two.csv", f"path,label\n{lines}")
    run_lines("fuzzydist train train-index index model --labels two.csv\nfuzzydist classify model index results", out)
    show(page, out)
    expect(mode := page.locator("#mode").get_by_label("Several labels")).not_to_be_checked()
    type_label(page, "green/100", "red")
    mode.check()
    show(page, out)
    expect(mode).to_be_checked()
    type_label(page, "green/101", "red")
    assert given(page, out) == {"green/100.png": {"red"}, "green/101.png": {"green", "red"}}


def test_confirming_records_what_the_tile_shows(out, page):
    show(page, out)
    set_card(page, "red/100", labels=["red", "green"], unsure=[])
    set_card(page, "red/101", labels=[], label=None, unsure=[["red", 0.2]])
    set_card(page, "red/102", labels=[], label=None, unsure=[])
    for number in (0, 2, 1):
        press_on(page, f"red/10{number}", "c")
    expect(page.locator("#status")).to_contain_text("Nothing has changed. 1 image had no tag to confirm")
    assert given(page, out) == {"red/100.png": {"red", "green"}, "red/102.png": set()}


def test_a_group_is_renamed_a_name_is_completed_and_a_new_class_is_confirmed(out, page):
    show(page, out, "groups")
    press_on(page, "grey/0", "n")
    name_groups(page, "/grey/", "gery")
    page.reload()
    name_groups(page, "/grey/", "grey")
    open_tab(page, "Tagged")
    for number, (typed, presses) in enumerate((("gree", 1), ("gr", 1), ("pink", 2))):
        tile = first_tile(page, f"red/10{number}")
        tile.get_by_role("checkbox").check()
        page.locator("#selection").get_by_label("Class").fill(typed)
        for _ in range(presses):
            page.keyboard.press("Enter")
    expected = {f"grey/{number}.png": {"grey"} if number else set() for number in range(8)}
    assert given(page, out) == expected | {"red/100.png": {"green"}, "red/102.png": {"pink"}}


def test_a_class_keeps_its_number_key_when_others_are_added(out, new_page):
    def keys(page):
        first_tile(page, "red/105").get_by_role("checkbox").check()
        return page.locator("#selection .chip").all_text_contents()[:-1]

    show(page := new_page(), out)
    type_label(page, "red/100", "zebra")
    type_label(page, "red/101", "amber")
    assert keys(page) == (expected := [f"1{MARKUP}", "2green", "3red", "4zebra", "5amber"])
    retrain(page, out)
    for each in (page, new_page()):
        show(each, out)
        assert keys(each) == expected


def test_an_action_on_no_image_does_not_read_as_a_success(out, page):
    show(page, out, "suspects")
    page.get_by_role("button", name="Accept for ticked").click()
    expect(page.locator("#status p")).to_have_text("Nothing has changed. Tick some images first.")


def test_a_close_call_stays_under_the_class_that_it_may_have_missed(out, page):
    show(page, out, "unsure")
    missed = page.evaluate(
        """() => {
            const place = allCards.findIndex(({ uri }) => uri.includes("red/100"));
            Object.assign(data, { close: { count: 1, images: [place] } });
            allCards[place].unsure = new Map();
            return allCards[place].classes[1].name;
        }"""
    )
    page.get_by_label("Filter by class").select_option(f"={missed}")
    expect(page.locator(".tile[title*='red/100']")).to_have_count(1)


def test_the_slider_shows_the_images_from_a_score_on(out, page):
    data = show(page, out)
    scores = [
        each["exact"]
        for card in data["cards"]
        for each in card["classes"]
        if card["isResult"] and each["name"] == "red" and not each["out"]
    ]
    page.get_by_label("Filter by class").select_option("=red")
    for least in (0, 0.99):
        page.get_by_label("Lowest score").fill(str(least))
        count = sum(score >= least for score in scores)
        expect(page.locator("main")).to_contain_text(f"{count} image" if count else "No image")
    page.get_by_role("button", name="Show the tags").click()
    expect(page.locator("main h2")).to_contain_text([f"red {data['classes'][-1]['tags']} images"])


def test_the_overall_accuracy_and_every_wrong_image_are_shown(reviewed, out, page):
    lines = [f"{reviewed}/input/red/{100 + number}.png,{'green' if number < 3 else 'red'}" for number in range(12)]
    show(page, out, "accuracy", labels=put(out / "truth.csv", "\n".join(["path,label", *lines])), images=20)
    expect(page.locator("#overall")).to_contain_text("75.0%")
    expect(page.locator("#wrong tbody td:first-child")).to_have_text([line.partition(",")[0] for line in lines[:3]])

"""What a person says on the page is kept, through every round of downloading and training."""

import csv
import json
import shutil

from playwright.sync_api import expect

import fuzzydist
from fuzzydist.models.model import Model
from tests.support.collections import CHEAP, collection, put, rows
from tests.support.review import (
    MARKUP,
    ODD_FILE,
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
    visit,
)


def learnt(out):
    """Return what the model has from label files, by folder and file name."""
    found = {}
    for row in fuzzydist.labels(out).labels:
        found.setdefault("/".join(row["path"].split("/")[-2:]), set()).update([row["label"]] if row["label"] else [])
    return found


def train_with(out, name, text):
    file = put(out / name, text)
    fuzzydist.train([out / "train-index", out / "index"], out / "model", labels=file, accept=True)  # some are wrong
    fuzzydist.classify(out / "model", out / "index", out / "results")


def test_any_name_survives_the_download_and_none_is_a_formula(reviewed, out, page):
    show(page, out)
    names = ["=1+1", "-x", "'=x", "'tis", 'a,"b";c', "@é", "__proto__"]
    for number, name in enumerate(names):
        type_label(page, f"red/10{number}", name)
    file = download(page, out)
    assert labels_in(file) == {f"{reviewed}/input/red/10{number}.png": {name} for number, name in enumerate(names)}
    with file.open(encoding="utf-8-sig", newline="") as opened:
        assert not [cell for row in csv.reader(opened) for cell in row if cell.startswith(tuple("=+-@"))]


def test_a_label_of_any_round_is_marked_listed_spared_by_groups_and_can_be_withdrawn(reviewed, out, page):
    show(page, out)
    press_on(page, "<script>", "n")
    open_tab(page, "Doubtful")
    press_on(page, "grey/0", "n")
    page.reload()
    expect(first_tile(page, "grey/0").locator(".badge")).to_have_text("Your label: (none of these)")
    first, first_command = retrain(page, out), page.locator("#commands").inner_text().splitlines()[0]
    first = first.rename(out / "out of reach.csv")
    odd = f"red/{ODD_FILE}"
    assert learnt(out) == {odd: set(), "grey/0.png": set()}
    assert rows(out / "results")[f"{reviewed}/input/{odd}"]["label"] is None

    show(page, out, "groups")
    expect(page.get_by_role("button", name="Download labels")).to_be_disabled()
    expect(first_tile(page, "grey/0").locator(".badge")).to_have_text("Your label: (none of these)")
    first_tile(page, "grey/1").get_by_role("checkbox").check()
    name_groups(page, "grey/1", "green")
    first_tile(page, "/grey/")
    for group in page.locator("main").get_by_role("button", name="None of these").all():
        group.click()
    name_groups(page, "/grey/", "=grey")
    name_groups(page, "grey/0", "=grey")
    expect(page.get_by_role("status")).to_contain_text("Nothing has changed. 1 image kept the label that a person had")
    first_tile(page, "")
    open_tab(page, "Your labels")
    expect(page.locator("main h2")).to_have_text(["Not yet learnt 7 images", "Learnt in earlier rounds 2 images"])
    press_on(page, "<script>", "w")
    expect(page.locator("main h2")).to_contain_text(["Withdrawn 1 image"])
    retrain(page, out)
    named = {f"grey/{number}.png": {"=grey"} for number in range(2, 8)}
    assert learnt(out) == named | {"grey/0.png": set(), "grey/1.png": {"green"}}
    results = rows(out / "results")
    assert [results[f"{reviewed}/input/{path}"]["label"] for path in (odd, "grey/2.png")] == ["red", "=grey"]
    first_command = f"{first_command.rpartition(' ')[0]} '{first}'"
    before = learnt(out)
    run_lines(first_command, out)
    assert learnt(out) == before


def test_a_group_action_can_be_taken_back_and_undo_returns_to_the_earlier_round(reviewed, out, page):
    train_with(out, "ahead.csv", f"path,label,corrected_at\n{reviewed}/input/red/100.png,green,2099-01-01\n")
    show(page, out, "groups")
    name_groups(page, "grey/0", "gray")
    page.get_by_role("button", name="Take back").click()
    expect(page.locator(".tile .badge")).to_be_empty()
    open_tab(page, "Your labels")
    type_label(page, "red/100", "red")
    expect(page.locator(".badge")).to_have_text("Your label: red")
    press_on(page, "red/100", "u")
    expect(page.locator(".badge")).to_have_text("Your label: green")
    expect(page.get_by_role("button", name="Download labels")).to_be_disabled()


def test_corrections_and_confirmed_suspects_do_not_come_back_as_suspects(reviewed, out, page):
    show(page, out, "suspects")
    first_tile(page, "stray").get_by_role("checkbox").check()
    page.get_by_role("button", name="Keep for ticked").click()
    page.reload()
    expect(page.locator(".tile[title*=stray]")).to_have_count(0)
    open_tab(page, "Tagged")
    type_label(page, "green/100", "red")
    retrain(page, out)
    assert learnt(out) == {"green/stray.png": {"green"}, "green/100.png": {"red"}}

    def suspects():
        data = show(page, out)
        return {data["cards"][place]["uri"].rpartition("/")[2] for place in data["suspects"]["images"]}

    assert suspects().isdisjoint({"stray.png", "100.png"})
    by_hand = f"path,label\n{reviewed}/train/green/stray.png,green\n{reviewed}/input/green/100.png,red\n"
    train_with(out, "by hand.csv", by_hand)
    assert suspects().isdisjoint({"stray.png", "100.png"})


def test_a_command_never_names_a_stale_file_and_an_old_page_undoes_nothing(out, new_page):
    page, colleague = new_page(), new_page()
    show(page, out, name="old.html")
    type_label(page, "red/100", "green")
    stale = download(page, out)
    open_tab(page, "Tagged")
    type_label(page, "red/101", "green")
    open_tab(page, "Your labels")
    expect(page.locator("main")).to_contain_text("Download the labels first")
    expect(page.locator("#commands")).not_to_contain_text(stale.name)
    first = retrain(page, out)
    assert first != stale
    first_command = page.locator("#commands").inner_text().splitlines()[0]

    show(page, out, "corrections", name="middle.html")
    type_label(page, "red/100", "red")
    retrain(page, out)
    show(page, out)
    run_lines(first_command, out)
    visit(colleague, out / "middle.html")
    type_label(colleague, "green/102", "green")
    retrain(colleague, out)

    visit(page, out / "old.html")  # in the browser that knows all rounds
    type_label(page, "red/102", "red")
    retrain(page, out)
    greens = {"red/101.png": {"green"}, "green/102.png": {"green"}}
    assert learnt(out) == {"red/100.png": {"red"}, "red/102.png": {"red"}} | greens


def test_the_command_works_after_a_mistyped_class_is_renamed(out, page):
    def rename(old, new):
        page.get_by_text("Rename a label").click()
        page.get_by_label(f"New name for {old}").fill(new)
        page.keyboard.press("Enter")

    show(page, out, "groups")
    name_groups(page, "/grey/", "red, green")
    download(page, out)  # and never trained on
    rename("red, green", "Grey")
    retrain(page, out)
    show(page, out, "corrections")
    rename("Grey", "grey")
    open_tab(page, "Tagged")
    type_label(page, "red/100", "GREY")
    retrain(page, out)
    run_lines(page.locator("#commands").inner_text(), out)  # as a nightly job would
    assert list(Model.open(out / "model").classes) == [MARKUP, "green", "grey", "red"]
    without_grey = f"{page.locator('#commands').inner_text().splitlines()[0]} --classes 'red,green,{MARKUP}'"
    assert "would lose grey" in run_lines(without_grey, out, status=1)


def test_an_edit_of_the_download_holds_and_tick_all_spares_it(reviewed, out, page):
    show(page, out)
    type_label(page, "red/100", "grene")
    file = download(page, out)
    file.write_text(file.read_text().replace("grene", "red"))
    run_lines(page.locator("#commands").inner_text(), out)
    show(page, out)
    expect(first_tile(page, "red/100").locator(".badge")).to_have_text("Your label: red")
    first_tile(page, "red/10")
    page.get_by_role("button", name="Tick all").click()
    page.keyboard.press("n")
    assert labels_in(download(page, out)) == {f"{reviewed}/input/red/10{number}.png": set() for number in range(1, 10)}


def test_with_several_labels_only_what_a_tile_names_changes(reviewed, out, page):
    pairs = [(f"train/{colour}/{n}.png", colour) for colour in ("red", "green") for n in range(12)]
    pairs.append(("train/green/stray.png", "green"))
    lines = [f"{reviewed}/{path},{label}\n" for path, colour in pairs for label in (colour, "warm")]
    train_with(out, "two.csv", "".join(["path,label\n", *lines]))
    show(page, out, "suspects")
    stray = first_tile(page, "stray")
    expect(stray.locator("p")).to_have_text(["removegreen", "addred"])
    for action, expected in (("Only add", "green, warm, red"), ("Accept", "warm, red")):
        stray.locator(".open").press("u")
        stray.get_by_role("checkbox").check()
        page.get_by_role("button", name=f"{action} for ticked").click()
        expect(stray.locator(".badge")).to_have_text(f"Your label: {expected}")
    open_tab(page, "Tagged")
    page.get_by_label("Several labels").check()
    type_label(page, "red/100", "bright")
    expect(page.locator(".tile.ticked")).to_have_count(0)
    given = labels_in(download(page, out))
    assert given[f"{reviewed}/train/green/stray.png"] == {"red", "warm"}
    assert given[f"{reviewed}/input/red/100.png"] == {"red", "warm", "bright"}


def test_with_several_labels_a_group_keeps_hand_edits_and_adds_no_guess(reviewed, out, page):
    """Rows that the first release stored may have a `label` that is no tag."""
    data = show(page, out, "groups")
    page.evaluate("allCards.forEach((card) => Object.assign(card, { label: 'red', labels: [] }))")
    page.evaluate("allCards.find((card) => card.uri.endsWith('grey/1.png')).labels = ['green']")
    page.get_by_label("Several labels").check()
    type_label(page, "grey/0", "by hand")
    name_groups(page, "/grey/", "grey")
    given = labels_in(download(page, out))
    assert not data["multiLabel"]
    assert [given[f"{reviewed}/input/grey/{n}.png"] for n in range(3)] == [{"by hand"}, {"green", "grey"}, {"grey"}]


def test_a_label_from_a_file_is_withdrawn_on_the_page(reviewed, out, page):
    lines = (f"{reviewed}/input/red/10{number}.png,green\n" for number in range(3))
    train_with(out, "large.csv", "".join(["path,label\n", *lines]))
    show(page, out, "corrections")
    press_on(page, "red/102", "w")
    assert labels_in(retrain(page, out)) == {}
    assert set(learnt(out)) == {"red/100.png", "red/101.png"}


def test_labels_follow_images_that_move_between_rounds(reviewed, out, page, tmp_path):
    job = {"train": reviewed / "train", "out": out, "prune": True, **CHEAP}
    photos = collection(tmp_path.resolve() / "photos", 2, ["red"], first=300)
    fuzzydist.run(input=photos, retire=reviewed / "input", **job)
    show(page, out)
    type_label(page, "300", "green")
    file = retrain(page, out)
    open_tab(page, "Tagged")
    type_label(page, "301", "green")  # and not downloaded
    fuzzydist.run(input=shutil.move(photos, f"{photos}-moved"), labels=file, **job)
    show(page, out, "corrections")
    expect(page.locator(".tile[title*=-moved] .badge")).to_have_text(["Your label: green"] * 2)
    press_on(page, "300", "w")
    retrain(page, out)
    assert learnt(out) == {"red/301.png": {"green"}}


def test_corrections_of_the_first_release_and_of_another_tab_are_kept(reviewed, out, page):
    show(page, out)
    old = [[f"{reviewed}/input/red/100.png", {"labels": ["green"], "group": False}]]
    key = f"fuzzydist corrections {out}/results"
    page.evaluate("([key, value]) => localStorage.setItem(key, value)", [key, json.dumps(old)])
    page.reload()
    other = page.context.new_page()
    visit(other, out / "report.html")
    type_label(other, "red/101", "green")
    expect(first_tile(page, "red/101").locator(".badge")).to_have_text("Your label: green")
    type_label(page, "red/102", "blue")
    type_label(other, "red/102", "green")
    page.get_by_role("button", name="Take back").click()
    assert labels_in(download(page, out)) == {f"{reviewed}/input/red/10{n}.png": {"green"} for n in range(3)}


def test_a_browser_that_cannot_store_says_so_and_still_downloads_all(out, page):
    show(page, out)
    page.evaluate("void (Storage.prototype.setItem = () => { throw new DOMException('full'); })")
    type_label(page, "red/100", "green")
    type_label(page, "red/101", "green")
    expect(page.locator("#notes")).to_contain_text("Download it before you reload")
    assert len(labels_in(download(page, out))) == 2


def test_a_round_with_images_and_results_on_s3(in_process, bucket, page, tmp_path):
    job = {"train": collection(f"{bucket}/examples", 6), "input": collection(f"{bucket}/photos", 2, first=20)}
    fuzzydist.run(out=f"{bucket}/out", **job, **CHEAP)
    assert fuzzydist.report(f"{bucket}/out/results", tmp_path / "report.html").notes == []
    visit(page, tmp_path / "report.html")
    expect(page.locator(".tile img")).to_have_count(6)
    type_label(page, "red/20", "green")
    retrain(page, tmp_path)
    assert rows(f"{bucket}/out/results")[f"{bucket}/photos/red/20.png"]["label"] == "green"


def test_a_page_shows_an_answer_and_who_decided_the_tags(reviewed, out, page):
    train_with(out, "answers.csv", f"path,class,correct\n{reviewed}/input/red/100.png,red,no\n")
    show(page, out, "corrections")
    expect(first_tile(page, "red/100").locator(".badge")).to_have_text("Your label: not red")
    first_tile(page, "red/100").locator(".open").click()
    expect(page.locator(".sentence")).to_contain_text("A person decided the tags")

"""Unsure images in `export`, `evaluate` and the report, on tables whose masks are set here."""

import json
import logging

import numpy as np
import pytest
from playwright.sync_api import expect

import fuzzydist
from fuzzydist.tables.commits import Change, Writer
from fuzzydist.tables.shards import write_shard
from fuzzydist.tables.table import Table
from tests.support.results import results_of, scored_rows
from tests.support.review import MARKUP, download, first_tile, labels_in, open_tab, report, run_lines, show

CLASSES = [MARKUP, "cat", "dog"]
# Each image's truth, its scores, and its unsure classes. From 0.25 on, a class is a tag.
IMAGES = {
    "/faint": ("cat", [0, 0.1, 0], ["cat"]),
    "/both": ("dog", [0, 0.15, 0.2], ["cat", "dog"]),
    "/tagged": ("dog", [0.01, 0.2, 0.9], [MARKUP, "cat"]),
    "/none": ("cat", [0, 0.2, 0.19], []),
    "/sure": ("cat", [0, 0.9, 0], []),
    "/close": ("cat", [0, 0.5, 0.6], []),
}


def rows_of(images):
    truths, scores, unsure = zip(*images.values(), strict=True)
    keys = {"uri": list(images), "source_labels": [[truth] for truth in truths]}
    mask = np.array([np.isin(CLASSES, names) for names in unsure])
    return scored_rows(keys, CLASSES, np.array(scores), np.array(scores) > 0, unsure=mask)


@pytest.fixture
def results(tmp_path):
    return results_of(tmp_path, rows_of(IMAGES), [{"uri": "/failed", "error": "empty", "error_kind": "empty"}])


@pytest.fixture
def earlier():
    """A shard as an earlier release wrote it."""
    return rows_of({"/earlier": ("cat", [0, 0.2, 0], [])}).drop_columns("unsure")


@pytest.fixture
def exported(tmp_path):
    def export(**options):
        fuzzydist.export(tmp_path / "results", file := tmp_path / "a.jsonl", **options)
        return {row["uri"]: row["unsure"] for row in map(json.loads, file.read_text().splitlines())}

    return export


def titles(scope):
    return scope.locator(".tile").evaluate_all("(tiles) => tiles.map((tile) => tile.title)")


def test_export_selects_unsure_images_and_keeps_their_lists_whole(results, exported, tmp_path):
    unsure = {"/faint": ["cat"], "/both": ["dog", "cat"], "/tagged": ["cat", MARKUP]}
    assert exported() == unsure | {"/none": [], "/sure": [], "/close": [], "/failed": None}
    assert exported(unsure=True) == exported(unsure=True, top=1) == unsure
    assert exported(unsure=True, class_="dog") == {"/both": ["dog", "cat"]}
    run_lines("fuzzydist export results a.csv --unsure --class dog --columns uri,unsure", tmp_path)
    assert (tmp_path / "a.csv").read_text("utf-8-sig").splitlines() == ["uri,unsure", '/both,"[""dog"", ""cat""]"']


def test_since_follows_the_tags_alone(results, exported):
    table = Table(results)
    known, later = table.version, {"/none": ("cat", [0, 0.2, 0], ["cat"]), "/sure": ("cat", [0, 0.2, 0], ["cat"])}
    replaced = [shard for shard in table.shards() if shard.good]
    Writer(table).commit([Change([write_shard(results, rows_of(IMAGES | later))], replaced)])
    assert exported(since=known) == {"/sure": ["cat"]}
    with pytest.raises(fuzzydist.UsageError, match="would miss images that become unsure"):
        exported(since=known, unsure=True)


def test_evaluate_counts_unsure_images_and_the_recall_with_them(results):
    evaluation = fuzzydist.evaluate(results)
    keys = ("unsure", "tag_recall", "tag_or_unsure_recall")
    found = [tuple(evaluation.classes[name][key] for key in keys) for name in CLASSES]
    assert found == [(1, None, None), (3, 2 / 4, 3 / 4), (1, 1 / 2, 2 / 2)]
    assert next(line for line in str(evaluation).splitlines() if line.startswith("cat")).split()[-2:] == ["3", "0.750"]


def test_rows_of_an_earlier_release_count_as_neither(earlier, exported, tmp_path, caplog, monkeypatch, page):
    monkeypatch.setattr(logging.getLogger("fuzzydist"), "propagate", True)
    results, note = results_of(tmp_path, rows_of(IMAGES), earlier), "1 of the images were scored by an earlier release"
    assert exported()["/earlier"] is None
    assert note not in caplog.text
    assert len(exported(unsure=True)) == 3
    assert note in caplog.text
    status = fuzzydist.status(results)
    assert (status.unknown, status.unknown_unsure, status.none_of_these, status.unsure_unrecorded) == (4, 2, 1, 1)
    assert note in str(status)
    cat = fuzzydist.evaluate(results).classes["cat"]
    assert (cat["unsure"], cat["tag_or_unsure_recall"]) == (None, None)
    show(page, tmp_path, "groups")
    expect(page.locator("#notes")).to_contain_text(note)
    expect(page.locator("main")).to_contain_text("2 unsure, 1 none of these, 1 scored by an earlier release.")
    expect(first_tile(page, "earlier").locator("p")).to_have_text("(no label)")


def test_a_page_of_an_earlier_release_does_not_say_that_nothing_is_unsure(earlier, tmp_path, page):
    results_of(tmp_path, earlier)
    assert report(tmp_path)[0].unsure_images is None
    show(page, tmp_path)
    expect(page.locator(".classes tbody tr").first.locator("td").nth(4)).to_have_text("–")
    open_tab(page, "Unsure")
    expect(page.locator("nav [aria-current]")).to_have_text("Unsure")
    expect(page.locator("main")).to_have_text("These results do not record what is unsure.")


def test_the_page_counts_and_lists_them_by_class_best_first(results, tmp_path, page):
    summary, _ = report(tmp_path)
    assert (summary.unsure_images, summary.close_calls) == (3, 1)
    show(page, tmp_path)
    cells = [row.locator("td").all_inner_texts() for row in page.locator(".classes tbody tr").all()]
    assert {row[0]: row[4] for row in cells} == {MARKUP: "1", "cat": "3", "dog": "1"}
    open_tab(page, "Unsure")
    expect(page.locator("nav [aria-current] small")).to_have_text("3")
    for title, expected in (
        ("cat 3", ["/tagged", "/both", "/faint"]),
        (f"{MARKUP} 1", ["/tagged"]),
        ("Close calls", ["/close"]),
    ):
        assert titles(page.locator("section", has=page.get_by_role("heading", name=title))) == expected
    expect(page.locator(".tile").first.locator("p")).to_have_text(
        ["unsure: cat0.20", "dog0.90", f"unsure: {MARKUP}0.01"]
    )
    page.get_by_label("Filter by class").select_option(label="dog")
    assert titles(page) == ["/both", "/close"]


def test_the_keys_label_unsure_images(results, tmp_path, page):
    show(page, tmp_path, "unsure")
    page.locator(".open").first.focus()
    for key in ("ArrowRight", "2", "ArrowRight", "n"):
        page.keyboard.press(key)
    assert labels_in(download(page, tmp_path)) == {"/both": {"cat"}, "/faint": set()}


def test_tiles_and_details_tell_unsure_from_none_of_these(results, tmp_path, page):
    show(page, tmp_path, "groups")
    expect(page.locator("main")).to_contain_text("With no tag: 2 unsure, 1 none of these.")
    for name, caption, facts, verdict, sentence in (
        ("faint", "unsure: cat0.10", ["(no label)", "–", "cat", "cat"], "unsure", "but cat is unsure"),
        ("none", "(none of these)", ["(none of these)", "–", "cat"], "no tag", "No class fits well enough"),
    ):
        expect(first_tile(page, name).locator("p")).to_have_text(caption)
        page.locator(".open").click()
        expect(page.locator(".result dd")).to_have_text(facts)
        expect(page.locator(".score .quiet").first).to_have_text(verdict)
        expect(page.locator(".sentence")).to_contain_text(sentence)
        page.keyboard.press("Escape")


def test_a_small_page_has_the_best_unsure_images_and_the_command_for_the_rest(tmp_path, page):
    images = {f"/{n}": ("dog", [0, n / 1000, 0.9], ["cat"]) for n in range(1, 201)}
    results_of(tmp_path, rows_of(images | {f"/sure-{n}": ("dog", [0, 0, 0.9], []) for n in range(200)}))
    show(page, tmp_path, "unsure", images=40)
    expect(page.locator("main h2")).to_contain_text("cat 200 images")
    assert titles(page)[:4] == ["/200", "/199", "/198", "/197"]
    assert "200 rows" in run_lines(page.locator(".notice code", has_text="export").inner_text(), tmp_path)
